#include "records/pieces.h"

#include <algorithm>
#include <charconv>

#include "records/recordio.h"
#include "records/snappy.h"
#include "records/tar.h"
#include "records/tfrecord.h"

namespace torchdali::records {
namespace {

constexpr int64_t kLargestRecord = int64_t{1} << 32;
constexpr int64_t kLengthBytes = sizeof(uint32_t);

// The size of the framing, if it is a header alone. Otherwise negative.
int64_t header_size(Framing framing) {
  return framing == Framing::kBare     ? 0
         : framing == Framing::kTar    ? kTarBlock
         : framing == Framing::kLength ? kLengthBytes
                                       : -1;
}

// Fills `head` and then `body` from the start of the piece's record.
void fetch(const char* path, const Piece& piece, FileSet& files, std::span<uint8_t> head,
           std::span<uint8_t> body) {
  if (const auto* record = reinterpret_cast<const uint8_t*>(piece.address)) {
    std::copy_n(record, head.size(), head.data());
    std::copy_n(record + head.size(), body.size(), body.data());
    return;
  }
  const auto file = files.open(path);
  if (!file->read_both(head, body, piece.offset)) {  // This way tells why.
    const Stamp stamp = file->stamp();
    if (stamp.size == piece.file_size) {
      read_into(head, *file, piece.offset);
      read_into(body, *file, piece.offset + head.size());
    }
  }
  // Afterwards, since a writer sets the time before it writes.
  if (const Stamp now = file->stamp();
      now.size != piece.file_size || now.modified != piece.modified)
    throw std::system_error(ESTALE, std::generic_category());
}

// The bytes go straight to their place.
void read_behind_header(const char* path, const Piece& piece, FileSet& files,
                        std::span<uint8_t> to) {
  uint8_t room[kTarBlock];
  const std::span<uint8_t> header(room, piece.start);
  fetch(path, piece, files, header, to);
  if (Framing(piece.framing) == Framing::kTar) check_member(header, to.size());
  if (Framing(piece.framing) == Framing::kLength) {
    require(load<uint32_t>(header, 0) == to.size(), "the value has another length than its index");
  }
}

void read_and_unpack(const char* path, const Piece& piece, FileSet& files, std::span<uint8_t> to) {
  const auto room = std::make_unique_for_overwrite<uint8_t[]>(piece.size);
  const std::span<uint8_t> record(room.get(), piece.size);
  fetch(path, piece, files, {}, record);
  std::unique_ptr<uint8_t[]> unpacked;
  Bytes content = record;
  if (Framing(piece.framing) == Framing::kTfrecord) {
    unwrap_tfrecord(record);
  } else if (Framing(piece.framing) == Framing::kRecordio) {
    content = unwrap_recordio(record).payload;
  } else {
    const size_t size = piece.start + piece.length;
    unpacked = std::make_unique_for_overwrite<uint8_t[]>(size);
    unpack_elements(record, {unpacked.get(), size});
    content = {unpacked.get(), size};
  }
  std::ranges::copy(slice(content, piece.start, piece.length), to.begin());
}

}  // namespace

bool is_valid(const Piece& piece) {
  if (piece.framing < 0 || piece.framing >= kCount<Framing>) return false;
  if (Framing(piece.framing) == Framing::kWholeFile) return true;
  if (!fits(piece.start, piece.length, kLargestRecord) || !fits(0, piece.size, kLargestRecord) ||
      !fits(piece.offset, piece.size, INT64_MAX))
    return false;
  const int64_t header = header_size(Framing(piece.framing));
  return header < 0 || (piece.start == header && piece.size == header + piece.length);
}

Failure read_piece(const char* path, const Piece& piece, FileSet& files, std::span<uint8_t> to) {
  const auto read = header_size(Framing(piece.framing)) >= 0 ? read_behind_header : read_and_unpack;
  return attempt([&] { read(path, piece, files, to); });
}

std::string key_of(std::string_view path, const Piece& piece) {
  constexpr size_t kRoom = 1 + 16;
  const int64_t numbers[] = {piece.offset, piece.start, piece.modified};
  std::string key(path.size() + std::size(numbers) * kRoom, '\n');
  char* end = std::ranges::copy(path, key.data()).out;
  for (const uint64_t number : numbers) end = std::to_chars(end + 1, end + kRoom, number, 16).ptr;
  key.resize(end - key.data());
  return key;
}

}  // namespace torchdali::records
