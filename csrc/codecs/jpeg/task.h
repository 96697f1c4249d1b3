// The decoding of one rectangle of one file: what it covers, and where its buffers are.
#pragma once

#include "codecs/jpeg/frame.h"
#include "common/arena.h"

namespace torchdali::jpeg {

// A decoder that has lost its way finishes its block, which takes it this far past the data at
// most.
constexpr int kStreamPadding = 512;

// Enough to decode a block without any other.
struct alignas(8) BlockEntry {
  uint32_t ac_bit;  // Where its AC coefficients start.
  int16_t dc;       // Counted from the start of the piece.
  uint16_t piece;
};

// The DC predictors at the start of a piece.
struct alignas(8) Predictors {
  int16_t dc[kMaxComponents];
};

// The decoded samples of one component, in whole blocks.
struct Plane {
  Rect blocks;
  uint8_t* samples;
};

// What the parallel decoder makes of a file.
enum class Verdict : uint32_t {
  kSound,
  kDamaged,
  kOutOfStep,  // Its pieces do not synchronise, so a host thread is quicker.
};

struct Task {
  Frame frame;
  Rect region;
  int first_mcu, end_mcu;  // The MCU rows that the region needs.
  Plane planes[kMaxComponents];
  Pixel* pixels;  // The region, row by row.

  const uint8_t* file;
  uint8_t* stream;          // The scan without stuffing and markers.
  uint32_t* interval_ends;  // In bytes of the stream.

  // Only the parallel decoder has these.
  BlockEntry* entries;  // From first_mcu on.
  Predictors* predictors;
  uint16_t* ac_steps;  // The lookup table of each code pair.
  Verdict* verdict;    // Starts as sound.
};

// Sets the task's frame, and works out which blocks the region needs.
void cover_region(const Frame& frame, Rect region, Task& task);

// The parallel decoder reads whole aligned chunks, and a file inside a record may start anywhere.
// This takes the bytes before it for part of its header.
void read_in_chunks(const uint8_t* file, Task& task);

void place_stream(Task& task, Arena& arena);
void place_index(Task& task, Arena& arena);
void place_planes(Task& task, Arena& arena);
// All three, as the GPU has them.
void place_buffers(Task& task, Arena& streams, Arena& planes);

}  // namespace torchdali::jpeg
