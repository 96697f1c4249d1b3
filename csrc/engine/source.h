// One encoded image of a batch, and which decoder it waits for.
#pragma once

#include <memory>

#include "codecs/jpeg/frame.h"
#include "common/arena.h"
#include "io/staging.h"

namespace torchdali {

struct Source {
  enum class State {
    kEncoded,      // Either back end decodes it.
    kNeedsHost,    // Only the host does: for its format, or as the GPU found it too serial.
    kNeedsPillow,  // Our decoders refused it, or found it damaged.
    kSupplied,     // Pillow, or a host thread, has decoded it.
    kResident,     // Its pixels are on the device already.
    kDone,
  };
  enum class Format { kSequentialJpeg, kProgressiveJpeg, kPng };

  State state = State::kNeedsPillow;
  Format format = Format::kSequentialJpeg;
  int width = 0, height = 0;
  int orientation = 1;          // EXIF's, of a file that our decoders take.
  bool file_on_device = false;  // The frame's tables too.
  Bytes file;
  jpeg::Frame frame{};
  std::unique_ptr<jpeg::Tables> own_tables;
  const Pixel* supplied = nullptr;
  Rect held{};  // The part that is supplied.
  std::unique_ptr<Pixel[]> own_pixels;
  int group = -1;  // Set by planning, as is the region.
  Rect region{};   // What its rows read.

  void open(Bytes encoded, uint64_t max_pixels);
  // The pixels must outlive the run. Without any, this only gives the size, for planning.
  void supply(const Pixel* pixels, int image_width, int image_height);
  // The region, on this thread. Returns false if the file is one for Pillow after all.
  bool decode(Scratch& scratch, Pixel* pixels, bool like_gpu) const;
  void decode_for_gpu();
  void finish();
  bool is_ready() const {
    return state == State::kEncoded || state == State::kSupplied || state == State::kResident;
  }
};

}  // namespace torchdali
