#include "io/thread_pool.h"

#include <pthread.h>

namespace torchdali {

struct ThreadPool::Loop {
  const int count;
  const Work work;
  const Done done;
  std::atomic<int> next{0};
  // These two are guarded by the pool's mutex.
  int busy_threads = 0;
  std::exception_ptr error{};
};

ThreadPool::ThreadPool(const char* name, int threads, const std::function<void()>& on_start) {
  try {
    for (int i = 0; i < threads; ++i) {
      threads_.emplace_back([this, on_start] {
        on_start();
        serve();
      });
      pthread_setname_np(threads_.back().native_handle(), name);
    }
  } catch (...) {
    stop();
    throw;
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  cancel({});
  for (std::thread& thread : threads_) thread.join();
}

bool ThreadPool::cancel(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  cancelled_ = true;
  work_arrived_.notify_all();
  return went_idle_.wait_for(lock, patience, [&] { return busy_threads_ == 0; });
}

void ThreadPool::submit(int count, Work work, Done done) {
  std::shared_ptr<Loop> loop(new Loop{count, std::move(work), std::move(done)});
  {
    std::lock_guard lock(mutex_);
    loops_.push_back(std::move(loop));
  }
  // The threads wake each other, which spares the training thread that time.
  work_arrived_.notify_one();
}

void ThreadPool::serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    work_arrived_.wait(lock, [&] { return cancelled_ || !loops_.empty(); });
    if (cancelled_) return;
    const std::shared_ptr<Loop> loop = loops_.front();
    ++busy_threads_;
    if (++loop->busy_threads >= loop->count) loops_.pop_front();
    const bool work_for_more = !loops_.empty();
    lock.unlock();
    // Two at a time, as a sleeping core of a virtual machine is slow to wake.
    for (int woken = 0; work_for_more && woken < 2; ++woken) work_arrived_.notify_one();

    std::exception_ptr error;
    try {
      for (int item; !cancelled_ && (item = loop->next++) < loop->count;) loop->work(item);
    } catch (...) {
      error = std::current_exception();
    }

    lock.lock();
    if (error) loop->error = std::move(error);
    if (!loops_.empty() && loops_.front() == loop) loops_.pop_front();
    if (--loop->busy_threads == 0 && !cancelled_) {
      lock.unlock();
      loop->done(loop->error);
      lock.lock();
    }
    if (--busy_threads_ == 0) went_idle_.notify_all();
  }
}

}  // namespace torchdali
