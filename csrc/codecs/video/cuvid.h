// The part of the driver's video library that we call. Its ABI is fixed, and the CUDA toolkit has
// no header for it. Every field that is not named must be zero.
#pragma once

#include <cstdint>

namespace torchdali::video::cuvid {

using Result = int;  // A CUresult.
constexpr Result kNotSupported = 801;

enum class Codec : int { kH264 = 4, kHevc = 8, kVp9 = 10 };
constexpr int kChroma420 = 1;
constexpr uint64_t kUseVideoEngines = 4;

// What the parser has found in a stream's headers.
struct Sequence {
  Codec codec;
  uint32_t rate[2];
  uint8_t is_progressive, luma_bits_over_8, chroma_bits_over_8, least_surfaces;
  uint32_t coded_width, coded_height;
  int left, top, right, bottom;  // Of the part that is shown.
  int chroma;
};

// The codec's parameters follow it, and go to the decoder unread.
struct Picture {
  int blocks[2];
  int surface;
};

struct ShownPicture {
  int surface;
  int is_progressive, top_field_first, repeated_fields;
  int64_t stamp;
};

struct ParserSettings {
  Codec codec;
  uint32_t surfaces, clock_rate, error_threshold, display_delay;
  uint32_t unnamed[5];
  void* self;
  // Each returns zero to stop the parser. The first returns the number of surfaces.
  int (*on_sequence)(void* self, Sequence*);
  int (*on_picture)(void* self, Picture*);
  int (*on_display)(void* self, ShownPicture*);
  void* unnamed_pointers[8];
};

constexpr uint64_t kEndOfStream = 1, kHasStamp = 2;

struct Packet {
  uint64_t flags, size;
  const uint8_t* data;
  int64_t stamp;
};

struct Rectangle {
  int16_t left, top, right, bottom;
};

// Its surfaces come out as NV12, without deinterlacing.
struct DecoderSettings {
  uint64_t width, height, surfaces;
  Codec codec;
  int chroma;
  uint64_t flags, bits_over_8, intra_only, most_width, most_height, unnamed;
  Rectangle source;
  int output_format, deinterlacing;
  uint64_t output_width, output_height, outputs;
  uint64_t unnamed_rest[7];
};

struct NewSize {
  uint32_t width, height, output_width, output_height, surfaces;
  uint32_t unnamed[12];
  Rectangle source;
  uint32_t unnamed_rest[13];
};

struct MapSettings {
  int is_progressive;
  uint32_t unnamed[13];
  void* stream;
  uint64_t unnamed_rest[25];
};

enum class Outcome : int { kUnknown = 0, kUnderWay = 1, kSound = 2 };  // Higher ones are damage.

struct Status {
  Outcome outcome;
  uint32_t unnamed[31];
  void* unnamed_pointers[8];
};

struct Functions {
  Result (*create_parser)(void** parser, ParserSettings*);
  Result (*parse)(void* parser, Packet*);
  Result (*destroy_parser)(void* parser);
  Result (*create_decoder)(void** decoder, DecoderSettings*);
  Result (*resize)(void* decoder, NewSize*);
  Result (*decode)(void* decoder, Picture*);
  Result (*status)(void* decoder, int surface, Status*);
  // It queues the surface's conversion to NV12, after its decoding.
  Result (*map)(void* decoder, int surface, uint8_t** frame, uint32_t* pitch, MapSettings*);
  Result (*unmap)(void* decoder, uint8_t* frame);
  Result (*destroy_decoder)(void* decoder);
};

}  // namespace torchdali::video::cuvid
