// What the headers of a JPEG file say, in the form that the decoder uses.
#pragma once

#include "common/portable.h"

namespace torchdali::jpeg {

constexpr int kMaxComponents = 3;
constexpr int kMaxSlots = 10;

// A canonical Huffman code. With `bits` the next 16 bits of the stream, a code's length is the
// least n with bits < limit[n], and its symbol is symbols[(bits >> (16 - n)) + offset[n]].
struct alignas(4) HuffmanCode {
  uint16_t limit[17];
  uint16_t offset[17];  // Modulo 256.
  uint8_t symbols[256];
};

// How a component's samples spread over the pixels along one axis.
struct Sampling {
  int blocks_per_mcu;
  int samples;       // Without the padding that fills the last block.
  int ratio;         // Pixels per sample.
  bool interpolate;  // Otherwise samples are repeated.
};

struct Component {
  Sampling x, y;
  int first_slot;
  int code_pair;
};

// Apart from the frame, as they are ten times its size and only the decoders read them.
struct Tables {
  HuffmanCode codes[2 * kMaxComponents];    // The DC code, then the AC code, of each distinct pair.
  uint16_t quantisers[kMaxComponents][64];  // In zigzag order.
};

enum class ColorSpace { kGrey, kYCbCr, kRgb };

// A slot is a block's place within its MCU.
struct Frame {
  int width, height;
  ColorSpace color_space;
  int component_count;
  int mcus_across, mcus_down;
  int slots;
  int slot_period;           // The sequence of code pairs repeats after this many slots.
  uint32_t slot_components;  // Two bits a slot.
  uint32_t slot_code_pairs;  // Two bits a slot.
  int interval_mcus;         // A file without restart markers is one interval.
  int intervals;
  uint32_t scan_start, file_size;
  int code_pairs;
  Component components[kMaxComponents];
  const Tables* tables;
};

TD_PORTABLE int slot_field(uint32_t fields, int slot) { return fields >> 2 * slot & 3; }

}  // namespace torchdali::jpeg
