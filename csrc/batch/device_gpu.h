#pragma once

#include <string>

namespace torchdali {

// Readies the calling thread for work on a device.
void enter_device(int device);

// Why this build's kernels cannot run on the device, with the fix; empty if they can.
std::string device_problem(int device);

}  // namespace torchdali
