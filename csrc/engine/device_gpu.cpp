#include "engine/device_gpu.h"

#include "codecs/jpeg/decode_gpu.h"

namespace torchdali {
namespace {

std::string version_text(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

std::string driver_problem() {
  int driver = 0;
  cudaDriverGetVersion(&driver);
  const std::string build = "torchdali was built with CUDA " + version_text(CUDART_VERSION);
  if (driver == 0) return build + ", but found no NVIDIA driver. Install one.";
  return build + ", but the NVIDIA driver supports only CUDA " + version_text(driver) +
         ". Update the driver, or reinstall torchdali with CUDA_HOME set to a toolkit no newer "
         "than " +
         version_text(driver) + ".";
}

std::string architecture_problem(int device) {
  int major = 0, minor = 0;
  cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device);
  cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device);
  const std::string capability = std::to_string(major) + "." + std::to_string(minor);
  return "torchdali was built without kernels for this GPU, of compute capability " + capability +
         ". Reinstall it with TORCH_CUDA_ARCH_LIST=" + capability + " (7.5 is the least).";
}

}  // namespace

void enter_device(int device) {
  // A failure here shows again, with its cause, in device_problem() and in the first run.
  cudaSetDevice(device);
  // Otherwise our allocations and waits would abort a CUDA graph capture in another thread.
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  cudaThreadExchangeStreamCaptureMode(&mode);
  cudaGetLastError();
}

bool pin_memory(int device, std::span<uint8_t> memory) {
  enter_device(device);
  return cudaHostRegister(memory.data(), memory.size(), cudaHostRegisterDefault) == cudaSuccess;
}

void unpin_memory(int device, void* memory) {
  enter_device(device);
  cudaHostUnregister(memory);
}

std::string device_problem(int device) {
  cudaError_t status = cudaSetDevice(device);
  if (status == cudaSuccess) status = jpeg::load_kernels();
  cudaGetLastError();
  switch (status) {
    case cudaSuccess:
      return "";
    case cudaErrorInsufficientDriver:
    case cudaErrorCallRequiresNewerDriver:
    case cudaErrorUnsupportedPtxVersion:
      return driver_problem();
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorInvalidDeviceFunction:
      return architecture_problem(device);
    default:
      return "torchdali cannot use cuda:" + std::to_string(device) + ": " +
             cudaGetErrorString(status) + ".";
  }
}

}  // namespace torchdali
