// The library's torch operators; the only file that includes torch. torchdali/_engine is their only
// caller. Pools and batches are passed as integer handles, and arrays as contiguous CPU tensors.
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/tensor.h>

#include <cstring>
#include <stdexcept>

#include "batch/run_cpu.h"
#ifdef TD_WITH_CUDA
#include "batch/device_gpu.h"
#include "batch/run_gpu.h"
#endif

namespace torchdali {
namespace {

using torch::stable::Tensor;

template <class T>
std::span<T> span_of(const Tensor& tensor) {
  const size_t bytes = tensor.numel() * tensor.element_size();
  if (!tensor.is_contiguous() || bytes % sizeof(T) != 0) {
    throw std::logic_error("torchdali bug: an array has the wrong layout");
  }
  return {static_cast<T*>(tensor.data_ptr()), bytes / sizeof(T)};
}

ThreadPool& pool_at(int64_t handle) { return *reinterpret_cast<ThreadPool*>(handle); }
Batch& batch_at(int64_t handle) { return *reinterpret_cast<Batch*>(handle); }

bool has_cuda() {
#ifdef TD_WITH_CUDA
  return true;
#else
  return false;
#endif
}

// A negative device is the CPU.
void enter([[maybe_unused]] int64_t device) {
#ifdef TD_WITH_CUDA
  if (device >= 0) enter_device(device);
#endif
}

int64_t create_pool(int64_t threads, int64_t device) {
  return reinterpret_cast<int64_t>(new ThreadPool(threads, [device] { enter(device); }));
}

void destroy_pool(int64_t pool) { delete &pool_at(pool); }

int64_t create_batch() { return reinterpret_cast<int64_t>(new Batch); }

void destroy_batch(int64_t batch) { delete &batch_at(batch); }

struct Size {
  int64_t width, height;
};

struct Extent {
  int64_t address, size;
};

// `paths` ends each path with a zero byte. `extents` has an entry for each empty path. A source
// that needs Pillow gets a size of zero.
int64_t read(int64_t handle, int64_t pool, Tensor paths, Tensor extents, Tensor staging,
             int64_t max_pixels, Tensor sizes) {
  const std::span<const char> text = span_of<const char>(paths);
  const std::span<const Extent> in_memory = span_of<const Extent>(extents);
  const std::span<Size> found = span_of<Size>(sizes);
  std::vector<Origin> origins;
  size_t used_extents = 0;
  for (size_t at = 0; at < text.size(); at += std::strlen(&text[at]) + 1) {
    Origin& origin = origins.emplace_back(Origin{&text[at], {}});
    if (*origin.path || used_extents == in_memory.size()) continue;
    const Extent extent = in_memory[used_extents++];
    origin.memory = {reinterpret_cast<const uint8_t*>(extent.address), size_t(extent.size)};
  }
  if (origins.size() != found.size()) throw std::logic_error("torchdali bug: a path is missing");

  Batch& batch = batch_at(handle);
  const size_t needed = batch.read(pool_at(pool), origins, span_of<uint8_t>(staging), max_pixels);
  for (size_t i = 0; i < found.size(); ++i) {
    found[i] = {batch.sources[i].width, batch.sources[i].height};
  }
  return needed;
}

void supply(int64_t batch, int64_t source, Tensor pixels) {
  batch_at(batch).supply(source, span_of<const Pixel>(pixels).data(), pixels.size(1),
                         pixels.size(0));
}

// Returns the row that failed, or -1.
int64_t plan(int64_t handle, Tensor rows, Tensor steps, int64_t pass_order, int64_t seed,
             int64_t first_position, Tensor sizes) {
  Batch& batch = batch_at(handle);
  const auto failed = batch.plan(span_of<const Row>(rows), span_of<const image::Step>(steps),
                                 image::PassOrder(pass_order), seed, first_position);
  const std::span<Size> planned = span_of<Size>(sizes);
  for (size_t i = 0; i < std::min(planned.size(), batch.views.size()); ++i) {
    planned[i] = {batch.views[i].chain.width(), batch.views[i].chain.height()};
  }
  return failed.value_or(-1);
}

std::string plan_error(int64_t batch) { return batch_at(batch).plan_error; }

Outputs outputs_of(const Batch& batch, const Tensor& destinations, const Tensor& tables) {
  const Outputs outputs{span_of<const Destination>(destinations), span_of<const uint8_t>(tables)};
  bool complete = outputs.destinations.size() == batch.views.size();
  for (const View& view : batch.views) complete &= view.table * kTableBytes < outputs.tables.size();
  if (!complete) throw std::logic_error("torchdali bug: a row lacks its destination or its table");
  return outputs;
}

std::vector<int64_t> damaged_sources(const Batch& batch) {
  std::vector<int64_t> damaged;
  for (size_t i = 0; i < batch.sources.size(); ++i) {
    if (batch.sources[i].state == Source::State::kNeedsPillow) damaged.push_back(i);
  }
  return damaged;
}

std::vector<int64_t> run_cpu(int64_t handle, Tensor destinations, Tensor tables, int64_t pool,
                             bool decode_like_gpu) {
  Batch& batch = batch_at(handle);
  run_on_cpu(batch, outputs_of(batch, destinations, tables), pool_at(pool), decode_like_gpu);
  return damaged_sources(batch);
}

#ifdef TD_WITH_CUDA

std::string check_device(int64_t device) { return device_problem(device); }

std::vector<int64_t> needs_on_gpu(int64_t batch, int64_t table_bytes) {
  const GpuNeeds needs = gpu_needs(batch_at(batch), table_bytes);
  return {int64_t(needs.least_scratch), int64_t(needs.full_scratch), int64_t(needs.pinned)};
}

std::vector<int64_t> run_gpu(int64_t handle, Tensor destinations, Tensor tables, Tensor scratch,
                             Tensor pinned, int64_t stream) {
  Batch& batch = batch_at(handle);
  run_on_gpu(batch, outputs_of(batch, destinations, tables),
             {scratch.get_device_index(), reinterpret_cast<void*>(stream),
              span_of<uint8_t>(scratch), span_of<uint8_t>(pinned)});
  return damaged_sources(batch);
}

#endif

}  // namespace

STABLE_TORCH_LIBRARY(torchdali, library) {
  library.def("has_cuda() -> bool");
  library.def("enter(int device) -> ()");
  library.def("create_pool(int threads, int device) -> int");
  library.def("destroy_pool(int pool) -> ()");
  library.def("create_batch() -> int");
  library.def("destroy_batch(int batch) -> ()");
  library.def(
      "read(int batch, int pool, Tensor paths, Tensor extents, Tensor(a!) staging, int max_pixels,"
      " Tensor(b!) sizes) -> int");
  library.def("supply(int batch, int source, Tensor pixels) -> ()");
  library.def(
      "plan(int batch, Tensor rows, Tensor steps, int pass_order, int seed, int first_position,"
      " Tensor(a!) sizes) -> int");
  library.def("plan_error(int batch) -> str");
  library.def(
      "run_cpu(int batch, Tensor destinations, Tensor tables, int pool, bool decode_like_gpu)"
      " -> int[]");
#ifdef TD_WITH_CUDA
  library.def("check_device(int device) -> str");
  library.def("needs_on_gpu(int batch, int table_bytes) -> int[]");
  library.def(
      "run_gpu(int batch, Tensor destinations, Tensor tables, Tensor(a!) scratch,"
      " Tensor(b!) pinned, int stream) -> int[]");
#endif
}

STABLE_TORCH_LIBRARY_IMPL(torchdali, CompositeExplicitAutograd, library) {
  library.impl("has_cuda", TORCH_BOX(&has_cuda));
  library.impl("enter", TORCH_BOX(&enter));
  library.impl("create_pool", TORCH_BOX(&create_pool));
  library.impl("destroy_pool", TORCH_BOX(&destroy_pool));
  library.impl("create_batch", TORCH_BOX(&create_batch));
  library.impl("destroy_batch", TORCH_BOX(&destroy_batch));
  library.impl("read", TORCH_BOX(&read));
  library.impl("supply", TORCH_BOX(&supply));
  library.impl("plan", TORCH_BOX(&plan));
  library.impl("plan_error", TORCH_BOX(&plan_error));
  library.impl("run_cpu", TORCH_BOX(&run_cpu));
#ifdef TD_WITH_CUDA
  library.impl("check_device", TORCH_BOX(&check_device));
  library.impl("needs_on_gpu", TORCH_BOX(&needs_on_gpu));
  library.impl("run_gpu", TORCH_BOX(&run_gpu));
#endif
}

}  // namespace torchdali
