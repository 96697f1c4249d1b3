#include "records/recordio.h"

#include <algorithm>

namespace torchdali::records {
namespace {

constexpr uint32_t kMagic = 0xCED7230A;
constexpr size_t kHead = 8;
constexpr size_t kImageHeader = 24;  // The number of labels that follow, one label, and two ids.

// A writer splits a record wherever the magic number occurs in it, and leaves that out.
struct Part {
  size_t size;
  bool is_last;

  size_t padded_size() const { return (size + 3) / 4 * 4; }
};

Part parse_part(Bytes head, bool is_first) {
  enum { kWhole, kFirst, kMiddle, kLast };
  const uint32_t word = load<uint32_t>(head, 4), kind = word >> 29;
  require(load<uint32_t>(head, 0) == kMagic && kind <= kLast && (kind <= kFirst) == is_first,
          is_first ? "no record starts here" : "a part of the record is missing");
  return {word & ((1 << 29) - 1), kind == kWhole || kind == kLast};
}

Bytes join_parts(std::span<uint8_t> bytes) {
  Part part = parse_part(bytes, true);
  size_t end = kHead + slice(bytes, kHead, part.size).size();
  for (size_t at = 0; !part.is_last; end += sizeof kMagic + part.size) {
    at += kHead + part.padded_size();
    part = parse_part(slice(bytes, at, kHead), false);
    const Bytes content = slice(bytes, at + kHead, part.size);
    std::memcpy(bytes.data() + end, &kMagic, sizeof kMagic);
    std::memmove(bytes.data() + end + sizeof kMagic, content.data(), content.size());
  }
  return slice(bytes, kHead, end - kHead);
}

}  // namespace

void walk_recordio(const Archive& archive, size_t most, Listing& listing) {
  while (listing.place < archive.size && listing.extents.size() < most) {
    int64_t end = listing.place;
    for (Part part{}; !part.is_last;) {
      part = parse_part(archive.fetch(end, kHead), end == listing.place);
      archive.require_room(end, kHead + part.size);
      end = std::min<int64_t>(end + kHead + part.padded_size(), archive.size);
    }
    listing.extents.push_back({listing.place, end - listing.place});
    listing.place = end;
  }
}

Labelled unwrap_recordio(std::span<uint8_t> bytes) {
  const Bytes body = join_parts(bytes);
  require(body.size() >= kImageHeader, "the record is too short for its header");
  const uint64_t label_bytes = load<uint32_t>(body, 0) * sizeof(float);
  require(label_bytes <= body.size() - kImageHeader, "the record is too short for its labels");
  return {body.subspan(kImageHeader + label_bytes),
          label_bytes ? slice(body, kImageHeader, label_bytes) : slice(body, 4, sizeof(float))};
}

}  // namespace torchdali::records
