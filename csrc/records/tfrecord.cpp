#include "records/tfrecord.h"

#include "records/crc32c.h"

namespace torchdali::records {
namespace {

constexpr size_t kHead = 12, kTail = 4;

uint32_t masked_checksum(Bytes bytes) { return std::rotr(crc32c(bytes), 15) + 0xA282EAD8; }

uint64_t data_size(Bytes head) {
  require(load<uint32_t>(head, 8) == masked_checksum(slice(head, 0, 8)),
          "no record starts here: the checksum of its length is wrong");
  const uint64_t size = load<uint64_t>(head, 0);
  require(size < uint64_t{1} << 62, "the record's length is impossible");
  return size;
}

}  // namespace

void walk_tfrecord(const Archive& archive, size_t most, Listing& listing) {
  while (listing.place < archive.size && listing.extents.size() < most) {
    const int64_t size = kHead + data_size(archive.fetch(listing.place, kHead)) + kTail;
    archive.require_room(listing.place, size);
    listing.extents.push_back({listing.place, size});
    listing.place += size;
  }
}

Bytes unwrap_tfrecord(Bytes record) {
  const uint64_t size = data_size(record);
  if (kHead + size + kTail != record.size()) {
    throw Damage("the record has " + std::to_string(kHead + size + kTail) + " bytes, not " +
                 std::to_string(record.size()));
  }
  const Bytes data = slice(record, kHead, size);
  require(load<uint32_t>(record, kHead + size) == masked_checksum(data),
          "the checksum of the record's data is wrong");
  return data;
}

}  // namespace torchdali::records
