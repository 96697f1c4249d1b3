// Native threads that run loops in the background.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace torchdali {

class ThreadPool {
 public:
  using Work = std::function<void(int)>;
  using Done = std::function<void(std::exception_ptr)>;

  ThreadPool(const char* name, int threads, const std::function<void()>& on_start);
  ~ThreadPool();

  // Runs work(0) .. work(count - 1), earlier loops first. The thread that finishes last then calls
  // done, which must not throw, with an exception of the work's or null.
  void submit(int count, Work work, Done done);

  // Drops all work that has not begun, for good. Returns whether the rest ended in time.
  bool cancel(std::chrono::milliseconds patience);

 private:
  struct Loop;

  void serve();
  void stop();

  std::mutex mutex_;
  std::condition_variable work_arrived_, went_idle_;
  std::deque<std::shared_ptr<Loop>> loops_;
  int busy_threads_ = 0;
  std::atomic<bool> cancelled_{false};
  std::vector<std::thread> threads_;
};

}  // namespace torchdali
