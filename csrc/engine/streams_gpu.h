// Queues work on a lane's stream, and waits for it.
#pragma once

#include "common/launch.h"
#include "engine/run_gpu.h"

namespace torchdali {

struct Copy {
  uint8_t* to;
  const uint8_t* from;
  size_t size;
};

inline void upload(const Copy& copy, cudaStream_t stream) {
  if (copy.size == 0) return;
  check_cuda(cudaMemcpyAsync(copy.to, copy.from, copy.size, cudaMemcpyHostToDevice, stream),
             "copy to the GPU");
}

// The present end of a stream. Waiting for it sleeps, where cudaStreamSynchronize would spin and
// take a core from the readers.
struct Marker {
  explicit Marker(cudaStream_t stream) {
    check_cuda(cudaEventCreateWithFlags(&event, cudaEventBlockingSync | cudaEventDisableTiming),
               "create an event");
    const cudaError_t status = cudaEventRecord(event, stream);
    if (status != cudaSuccess) cudaEventDestroy(event);
    check_cuda(status, "record an event");
  }
  Marker(const Marker&) = delete;
  ~Marker() { cudaEventDestroy(event); }

  cudaEvent_t event;
};

inline void wait_for_allocations(const GpuResources& resources) {
  const Marker allocated(static_cast<cudaStream_t>(resources.allocation_stream));
  check_cuda(cudaStreamWaitEvent(static_cast<cudaStream_t>(resources.stream), allocated.event),
             "order two streams");
}

// Calls enqueue(), and sleeps until the GPU has finished.
template <class Enqueue>
void run_to_the_end(cudaStream_t stream, Enqueue enqueue) {
  try {
    enqueue();
  } catch (...) {
    cudaStreamSynchronize(stream);  // The caller is about to free what queued work uses.
    throw;
  }
  check_cuda(cudaEventSynchronize(Marker(stream).event), "run the batch");
}

}  // namespace torchdali
