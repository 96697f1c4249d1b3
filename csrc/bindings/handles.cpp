#include "bindings/handles.h"

#include <pthread.h>

#include <map>
#include <mutex>
#include <stdexcept>
#include <string>

namespace torchdali::bindings {
namespace {

struct Entry {
  std::shared_ptr<void> object;
  const std::type_info* type;
};

std::mutex mutex;
int64_t last_handle = 0;
// Never destroyed: at the exit, an object's threads may be stuck in a read.
auto& entries = *new std::map<int64_t, Entry>;

// A child that was forked while another thread held the lock could never take it.
[[maybe_unused]] const int fork_guard =
    pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });

Entry& entry_at(int64_t handle, const std::type_info& type) {
  const auto found = entries.find(handle);
  if (found == entries.end() || *found->second.type != type) {
    throw std::logic_error("torchdali bug: the handle " + std::to_string(handle) +
                           " is unknown, destroyed, or of another kind");
  }
  return found->second;
}

}  // namespace

int64_t add_object(std::shared_ptr<void> object, const std::type_info& type) {
  const std::lock_guard lock(mutex);
  entries[++last_handle] = {std::move(object), &type};
  return last_handle;
}

std::shared_ptr<void> find_object(int64_t handle, const std::type_info& type) {
  const std::lock_guard lock(mutex);
  return entry_at(handle, type).object;
}

void remove_object(int64_t handle, const std::type_info& type) {
  std::shared_ptr<void> object;  // It outlives the lock, as its threads may take long to end.
  const std::lock_guard lock(mutex);
  object = std::move(entry_at(handle, type).object);
  entries.erase(handle);
}

}  // namespace torchdali::bindings
