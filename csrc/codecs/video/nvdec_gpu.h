// One of the GPU's video decoders. It calls the driver itself, since PyNvVideoCodec does not tell
// whether a picture was damaged, and needs the GIL for each packet.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "codecs/video/cuvid.h"
#include "common/bytes.h"
#include "generated/schema.h"

namespace torchdali::video {

// Packets from a key frame on, and the frames that are wanted of them.
struct NvdecRun {
  Bytes bitstream;
  std::span<const VideoPacket> packets;   // They lie end to end.
  std::span<const AwaitedFrame> awaited;  // In the order of display.
  int width, height;                      // Of a frame, as it is shown.
  uint8_t* frames;                        // NV12 on the device, without padding.
  void* stream;
};

// One thread at a time uses it.
class Nvdec {
 public:
  // It takes frames of any size up to this one.
  Nvdec(int device, VideoCodec codec, int most_width, int most_height);
  ~Nvdec();
  Nvdec(const Nvdec&) = delete;

  int device() const { return device_; }

  // Returns once the frames' copies are queued. Gives the reason if it has failed or met damage,
  // and must then not be used again.
  std::string decode(const NvdecRun& run);

 private:
  class Pass;

  void fit(const cuvid::Sequence& sequence);

  const int device_;
  const cuvid::Codec codec_;
  const uint32_t most_width_, most_height_;
  void* decoder_ = nullptr;  // It is made for the first sequence.
  uint32_t width_ = 0, height_ = 0, surfaces_ = 0;
};

}  // namespace torchdali::video
