// The operators of the GPU's video decoders.
#include <climits>

#include "bindings/arguments.h"
#include "bindings/handles.h"
#include "codecs/video/nvdec_gpu.h"
#include "engine/device_gpu.h"

namespace torchdali::bindings {
namespace {

int64_t create_nvdec(int64_t device, int64_t codec, int64_t most_width, int64_t most_height) {
  expect_within(device, 0, INT_MAX, "device");
  expect_within(most_width, 1, SHRT_MAX, "most_width");
  expect_within(most_height, 1, SHRT_MAX, "most_height");
  [[maybe_unused]] const VideoCodec known = enum_of<VideoCodec>(codec, "codec");
  if constexpr (kHasCuda) return create<video::Nvdec>(device, known, most_width, most_height);
  throw std::logic_error("torchdali bug: this build has no CUDA");
}

void destroy_nvdec(int64_t nvdec) { destroy<video::Nvdec>(nvdec); }

// `frames` is NV12 of shape [N, H * 3 / 2, W]. Returns the reason of a failure, or nothing.
std::string decode_on_nvdec(int64_t handle, Tensor bitstream, Tensor packets, Tensor awaited,
                            Tensor frames, int64_t stream) {
  const auto nvdec = object_at<video::Nvdec>(handle);
  expect(frames.dim() == 3 && frames.size(1) % 3 == 0, "frames", "has the wrong shape");
  [[maybe_unused]] const video::NvdecRun run{
      span_of<const uint8_t>(bitstream, "bitstream"),
      span_of<const VideoPacket>(packets, "packets"),
      span_of<const AwaitedFrame>(awaited, "awaited"),
      int(frames.size(2)),
      int(frames.size(1) / 3 * 2),
      span_of<uint8_t>(frames, "frames", nvdec->device()).data(),
      reinterpret_cast<void*>(stream)};
  int64_t left = run.bitstream.size();
  for (const VideoPacket& packet : run.packets) {
    expect_within(packet.size, 0, left, "packets");
    left -= packet.size;
  }
  for (const AwaitedFrame& frame : run.awaited) {
    expect_within(frame.place, -1, frames.size(0) - 1, "awaited");
  }
  if constexpr (kHasCuda) return nvdec->decode(run);
  return "";
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(torchdali, library) {
  library.def("create_nvdec(int device, int codec, int most_width, int most_height) -> int");
  library.def("destroy_nvdec(int nvdec) -> ()");
  library.def(
      "decode_on_nvdec(int nvdec, Tensor bitstream, Tensor packets, Tensor awaited,"
      " Tensor(a!) frames, int stream) -> str");
}

STABLE_TORCH_LIBRARY_IMPL(torchdali, CompositeExplicitAutograd, library) {
  library.impl("create_nvdec", TORCH_BOX(&create_nvdec));
  library.impl("destroy_nvdec", TORCH_BOX(&destroy_nvdec));
  library.impl("decode_on_nvdec", TORCH_BOX(&decode_on_nvdec));
}

}  // namespace torchdali::bindings
