#include "io/thread_pool.h"

#include <pthread.h>

#include <atomic>
#include <exception>

namespace torchdali {

struct ThreadPool::Loop {
  const std::function<void(int)>& work;
  const int count;
  std::atomic<int> next{0};
  // The rest is guarded by the pool's mutex.
  bool handed_out = false;
  int busy_threads = 0;
  std::exception_ptr error{};
  std::condition_variable finished{};
};

ThreadPool::ThreadPool(int threads, const std::function<void()>& on_start) {
  try {
    for (int i = 0; i < threads; ++i) {
      threads_.emplace_back([this, on_start] {
        pthread_setname_np(pthread_self(), "torchdali");
        on_start();
        serve();
      });
    }
  } catch (...) {
    stop();
    throw;
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  {
    std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  work_arrived_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void ThreadPool::for_each(int count, const std::function<void(int)>& work) {
  Loop loop{work, count};
  std::unique_lock lock(mutex_);
  loops_.push_back(&loop);
  work_arrived_.notify_all();
  loop.finished.wait(lock, [&] { return loop.handed_out && loop.busy_threads == 0; });
  if (loop.error) std::rethrow_exception(loop.error);
}

void ThreadPool::serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    work_arrived_.wait(lock, [&] { return stopping_ || !loops_.empty(); });
    if (loops_.empty()) return;
    Loop& loop = *loops_.front();
    ++loop.busy_threads;
    lock.unlock();

    std::exception_ptr error;
    try {
      for (int item; (item = loop.next++) < loop.count;) loop.work(item);
    } catch (...) {
      error = std::current_exception();
    }

    lock.lock();
    if (error) loop.error = std::move(error);
    if (!loop.handed_out) {
      loop.handed_out = true;
      loops_.pop_front();
    }
    if (--loop.busy_threads == 0) loop.finished.notify_one();
  }
}

}  // namespace torchdali
