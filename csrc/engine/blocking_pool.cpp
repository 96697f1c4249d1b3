#include "engine/blocking_pool.h"

#include <future>

#include "array/tasks_cpu.h"
#include "codecs/jpeg/header.h"
#include "codecs/jpeg/orientation.h"

namespace torchdali {

void BlockingPool::each(int count, std::function<void(int)> work) {
  if (count == 0) return;
  const auto done = std::make_shared<std::promise<std::exception_ptr>>();
  std::future<std::exception_ptr> outcome = done->get_future();
  threads_.submit(count, std::move(work),
                  [done](std::exception_ptr error) { done->set_value(error); });
  if (const std::exception_ptr error = outcome.get()) std::rethrow_exception(error);
}

size_t BlockingPool::read(const std::vector<const char*>& paths, std::span<uint8_t> memory,
                          std::span<Range> slots) {
  Staging staging(memory);
  each(paths.size(), [&](int index) {
    const Bytes file = staging.read_file(paths[index]);
    slots[index] = {file.empty() ? 0 : file.data() - memory.data(), int64_t(file.size())};
  });
  return staging.needed();
}

void BlockingPool::peek(std::span<const Bytes> files, uint64_t max_pixels,
                        std::span<ImageHeader> headers) {
  each(files.size(), [&](int index) {
    const Bytes file = files[index];
    jpeg::Frame frame;
    jpeg::Tables tables;
    headers[index] = {};
    if (!jpeg::parse_header(file, max_pixels, frame, tables)) return;
    headers[index] = {frame.height, frame.width, frame.component_count,
                      jpeg::read_orientation(file)};
  });
}

void BlockingPool::run(TaskKind kind, const void* tasks, int count) {
  each(count, [&](int index) { array::run_task(kind, tasks, index); });
}

}  // namespace torchdali
