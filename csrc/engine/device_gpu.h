#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace torchdali {

// Without CUDA, no function of a *_gpu file exists.
constexpr bool kHasCuda = TD_WITH_CUDA;

// Readies the calling thread for work on a device.
void enter_device(int device);

// Why this build's kernels cannot run on the device, with the fix; empty if they can. This selects
// the device for the calling thread.
std::string device_problem(int device);

// For uploads at full speed. Both select the device for the calling thread.
bool pin_memory(int device, std::span<uint8_t> memory);
void unpin_memory(int device, void* memory);

}  // namespace torchdali
