#include "engine/source.h"

#include <stdexcept>

#include "codecs/jpeg/decode_cpu.h"
#include "codecs/jpeg/header.h"
#include "codecs/jpeg/orientation.h"
#include "codecs/png/decode.h"

namespace torchdali {

void Source::open(Bytes encoded, uint64_t max_pixels) {
  *this = {};
  file = encoded;
  if (png::Header header; png::parse_header(file, max_pixels, header)) {
    state = State::kNeedsHost;
    format = Format::kPng;
    width = header.width;
    height = header.height;
    return;
  }
  own_tables = std::make_unique_for_overwrite<jpeg::Tables>();
  if (jpeg::parse_header(file, max_pixels, frame, *own_tables)) {
    state = State::kEncoded;
  } else if (jpeg::parse_progressive_header(file, max_pixels, frame, *own_tables)) {
    state = State::kNeedsHost;
    format = Format::kProgressiveJpeg;
  } else {
    return;
  }
  width = frame.width;
  height = frame.height;
  orientation = jpeg::read_orientation(file);
}

void Source::supply(const Pixel* pixels, int image_width, int image_height) {
  if (group >= 0 && (image_width != width || image_height != height)) {
    throw std::logic_error("torchdali bug: an image's size changed after planning");
  }
  state = pixels ? State::kSupplied : State::kNeedsPillow;
  supplied = pixels;
  width = image_width;
  height = image_height;
  held = {0, 0, width, height};
}

bool Source::decode(Scratch& scratch, Pixel* pixels, bool like_gpu) const {
  if (format == Format::kPng) return png::decode(file, region, scratch, pixels);
  const auto sequential = like_gpu ? jpeg::decode_like_gpu : jpeg::decode_serially;
  const auto decoder = format == Format::kProgressiveJpeg ? jpeg::decode_progressive : sequential;
  return decoder(file.data(), frame, region, scratch, pixels);
}

void Source::decode_for_gpu() {
  thread_local Scratch scratch;
  own_pixels = std::make_unique_for_overwrite<Pixel[]>(area_of(region));
  state = decode(scratch, own_pixels.get(), false) ? State::kSupplied : State::kNeedsPillow;
  supplied = own_pixels.get();
  held = region;
  scratch.age();
}

void Source::finish() {
  state = State::kDone;
  own_pixels.reset();
}

}  // namespace torchdali
