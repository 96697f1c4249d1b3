// The native threads that read files and, on the CPU back end, decode them.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace torchdali {

class ThreadPool {
 public:
  ThreadPool(int threads, const std::function<void()>& on_start);
  ~ThreadPool();

  // Runs work(0) .. work(count - 1) on the pool, and rethrows an exception of theirs. Several
  // threads may call this at once; the earliest call is served first.
  void for_each(int count, const std::function<void(int)>& work);

 private:
  struct Loop;

  void serve();
  void stop();

  std::mutex mutex_;
  std::condition_variable work_arrived_;
  std::deque<Loop*> loops_;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace torchdali
