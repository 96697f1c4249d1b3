#include "codecs/jpeg/metadata.h"

#include <cstring>
#include <iterator>

#include "common/bytes.h"

namespace torchdali::jpeg {
namespace {

enum Type { kByte = 1, kAscii = 2, kShort = 3, kLong = 4, kUndefined = 7 };
enum Tag {
  kOrientation = 0x0112,
  kXResolution = 0x011A,
  kImageCount = 0xB001,
  kImageEntries = 0xB002,
};

struct Entry {
  uint64_t tag, type, count;
  uint64_t value;  // Of one SHORT or LONG.

  bool is_one_integer() const { return count == 1 && (type == kShort || type == kLong); }
};

// Returns whether the first directory and its values lie within the data, and `accepts` each entry.
template <class Accepts>
bool all_entries(Bytes tiff, Accepts accepts) {
  constexpr uint64_t kEntryBytes = 12;
  constexpr uint8_t kTypeBytes[] = {0, 1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4, 0, 0, 8};
  if (tiff.size() < 8) return false;
  const bool little_endian = std::memcmp(tiff.data(), "II*\0", 4) == 0;
  if (!little_endian && std::memcmp(tiff.data(), "MM\0*", 4) != 0) return false;
  const auto number = [&](uint64_t at, int bytes) {
    uint64_t value = 0;
    for (int i = 0; i < bytes; ++i) {
      value = value << 8 | tiff[at + (little_endian ? bytes - 1 - i : i)];
    }
    return value;
  };

  const uint64_t first = number(4, 4) + 2;
  if (first > tiff.size()) return false;
  const uint64_t end = first + number(first - 2, 2) * kEntryBytes;
  if (end > tiff.size()) return false;
  for (uint64_t at = first; at < end; at += kEntryBytes) {
    const uint64_t type = number(at + 2, 2), count = number(at + 4, 4);
    const uint64_t bytes = type < std::size(kTypeBytes) ? count * kTypeBytes[type] : 0;
    if (bytes > 4 && number(at + 8, 4) + bytes > tiff.size()) return false;
    const Entry entry{number(at, 2), type, count, number(at + 8, type == kShort ? 2 : 4)};
    if (!accepts(entry)) return false;
  }
  return true;
}

}  // namespace

std::optional<int> read_plain_exif(Bytes tiff) {
  int orientation = 1;
  const bool plain = all_entries(tiff, [&](const Entry& entry) {
    if (entry.tag == kOrientation) {
      orientation = entry.value >= 1 && entry.value <= 8 ? entry.value : 1;
      return entry.is_one_integer();
    }
    // Pillow takes the first two items of a string for a fraction, and fails if there are fewer.
    return entry.tag != kXResolution ||
           (entry.type != kByte && entry.type != kAscii && entry.type != kUndefined);
  });
  return plain ? std::optional(orientation) : std::nullopt;
}

bool is_plain_mpf(Bytes tiff) {
  constexpr uint64_t kBytesPerImage = 16;
  uint64_t images = 0, room = 0;
  const bool plain = all_entries(tiff, [&](const Entry& entry) {
    if (entry.tag == kImageCount) {
      images = entry.value;
      return entry.is_one_integer();
    }
    if (entry.tag != kImageEntries) return true;
    room = entry.count / kBytesPerImage;
    return entry.type == kUndefined;
  });
  return plain && images <= room;
}

}  // namespace torchdali::jpeg
