// All that reads TFRecord, RecordIO and tar files, and Snappy's streams. An input is a Choices, an
// index, and the file.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <string>

#include "expect.h"
#include "records/crc32c.h"
#include "records/pieces.h"
#include "records/reading.h"
#include "records/snappy.h"
#include "records/tar.h"

namespace torchdali::records {
namespace {

constexpr std::string_view kFeatures[] = {"image", "label", "box", ""};
constexpr size_t kMostRows = 8;

struct Choices {
  uint8_t format;
  uint8_t mends_checksums;  // Otherwise hardly any mutation would get past them.
  uint8_t run_length;
  uint8_t index_size;
};

void mend_tfrecord(std::span<uint8_t> file) {
  const auto append_checksum = [&](size_t size) {
    const uint32_t sum = std::rotr(crc32c(file.first(size)), 15) + 0xA282EAD8;
    std::memcpy(&file[size], &sum, sizeof sum);
    file = file.subspan(size + sizeof sum);
  };
  while (file.size() >= 16) {
    const uint64_t size = load<uint64_t>(file, 0);
    append_checksum(8);
    if (size > file.size() - 4) return;
    append_checksum(size);
  }
}

// The loops here say nothing about the parsers, and would take most of the time if traced.
__attribute__((no_sanitize("coverage"))) void mend_tar(std::span<uint8_t> file) {
  for (size_t at = 0; at + kTarBlock <= file.size(); at += kTarBlock) {
    uint8_t* const block = &file[at];
    if (block[155] != ' ') continue;
    std::memset(block + 148, ' ', 8);
    unsigned sum = 0;
    for (int byte = 0; byte < kTarBlock; ++byte) sum += block[byte];
    std::snprintf(reinterpret_cast<char*>(block + 148), 7, "%06o", sum);
  }
}

FileSet& file_holding(Bytes content) {
  static const int descriptor = memfd_create("records", 0);
  static FileSet files({("/proc/self/fd/" + std::to_string(descriptor)).c_str()});
  expect(ftruncate(descriptor, content.size()) == 0 &&
             pwrite(descriptor, content.data(), content.size(), 0) == std::ssize(content),
         "the file can be written");
  return files;
}

void check_members(const Listing& listing) {
  const int64_t extensions = std::ranges::count(listing.extensions, '\0');
  expect(std::ranges::count(listing.names, '\0') == std::ssize(listing.members),
         "each member has one name");
  for (const TarMember& member : listing.members) {
    expect(member.extension < extensions && member.name < std::ssize(listing.names) &&
               member.sample < listing.samples(),
           "a member lies within its listing");
  }
}

std::vector<Extent> walk(RecordFormat format, FileSet& files, int64_t size, size_t run_length) {
  std::vector<Extent> extents;
  for (int64_t place = 0, end = 0; place < size;) {
    Listing listing;
    listing.place = place;
    const Failure failure = walk_file(format, files, 0, run_length, listing);
    check_members(listing);
    for (const Extent extent : listing.extents) {
      expect(extent.offset >= end && extent.size >= 0, "records do not overlap");
      end = extent.offset + extent.size;
      expect(end <= size, "a record lies within the file");
      extents.push_back(extent);
    }
    if (!failure.problem.empty()) break;
    expect(listing.place > place, "a walk moves on");
    place = listing.place;
  }
  return extents;
}

// As Python walks a remote file: each window starts where the last walk stopped.
std::vector<Extent> walk_in_windows(RecordFormat format, Bytes file, size_t step) {
  std::vector<Extent> extents;
  for (size_t place = 0, size = step; place < file.size();) {
    const Bytes part = file.subspan(place, std::min(size, file.size() - place));
    Listing listing;
    listing.place = place;
    const Failure failure =
        walk_window(format, std::vector(part.begin(), part.end()), file.size(), SIZE_MAX, listing);
    check_members(listing);
    extents.insert(extents.end(), listing.extents.begin(), listing.extents.end());
    if (!failure.problem.empty()) break;
    const bool has_moved = size_t(listing.place) > place;
    expect(has_moved || part.size() < file.size() - place, "all of the rest is enough");
    size = has_moved ? step : 2 * size;
    place = listing.place;
  }
  return extents;
}

// Empty after a failure.
std::vector<uint8_t> piece_in(Bytes file, Framing framing, Extent record, Extent wanted) {
  const Bytes bytes = file.subspan(record.offset, record.size);
  std::vector<uint8_t> copy(bytes.begin(), bytes.end()), result(wanted.size);
  const auto address = reinterpret_cast<int64_t>(copy.data());
  const Piece piece{int64_t(framing), 0, record.size, wanted.offset, wanted.size, 0, 0, address};
  FileSet files;
  if (!is_valid(piece) || !read_piece("", piece, files, result).problem.empty()) result.clear();
  return result;
}

void check_snappy(Bytes stream, size_t size) {
  std::vector<uint8_t> result(size);
  std::vector<SnappyElement> elements;
  if (!attempt([&] { elements = unpack_snappy(stream, result); }).problem.empty()) return;
  int64_t needed = size;
  for (size_t left = elements.size(), tries = kMostRows; left-- > 0 && tries > 0;) {
    const auto [packed, unpacked, source] = elements[left];
    if ((needed = std::min(needed, source)) < unpacked) continue;
    const Extent rest{packed, std::ssize(stream) - packed};
    expect(
        std::ranges::equal(piece_in(stream, Framing::kSnappy, rest, {0, int64_t(size) - unpacked}),
                           Bytes(result).subspan(unpacked)),
        "a stream can be taken up wherever nothing refers back");
    --tries;
  }
}

// With those checks against the file that torchdali/_readers makes.
std::vector<Extent> indexed(RecordFormat format, Bytes index, int64_t size) {
  Listing listing;
  if (!read_index(format, index, listing).problem.empty()) return {};
  check_members(listing);
  for (Extent& extent : listing.extents) {
    expect(extent.offset >= 0 && extent.size >= 0, "an index has no negative number");
    if (format == RecordFormat::kRecordio) extent.size = size - extent.offset;
    if (extent.size < 0 || extent.offset + extent.size > size) return {};
  }
  return listing.extents;
}

void read(RecordFormat format, FileSet& files, std::vector<Extent> extents) {
  if (extents.empty()) return;
  extents.resize(std::min(extents.size(), kMostRows));
  const size_t outputs = format == RecordFormat::kWebdataset ? 1
                         : format == RecordFormat::kRecordio ? 2
                                                             : std::size(kFeatures);
  const std::vector<int64_t> file_numbers(extents.size());
  std::vector<uint8_t> memory(memory_needed(extents));
  std::vector<RecordField> fields(outputs * extents.size());
  std::vector<std::vector<uint8_t>> numbers;
  const ForEach in_turn = [](int count, const std::function<void(int)>& work) {
    for (int row = 0; row < count; ++row) work(row);
  };
  const BatchRequest request{format, file_numbers, extents, kFeatures, memory, fields};
  if (!read_batch(request, files, in_turn, numbers).problem.empty()) return;

  for (size_t output = 0; output < outputs; ++output) {
    size_t bytes = 0;
    for (const RecordField& field :
         std::span(fields).subspan(output * extents.size(), extents.size())) {
      expect(field.offset >= 0 && field.offset + field.size <= std::ssize(memory),
             "a payload lies within the batch's memory");
      bytes += field.length * (ListType(field.type) == ListType::kInt64     ? 8
                               : ListType(field.type) == ListType::kFloat32 ? 4
                                                                            : 0);
    }
    expect(bytes == numbers[output].size(), "the counts add up to the numbers");
  }
}

// The index and the file are copies, so that the sanitizer guards their ends.
void check(Choices choices, const std::vector<uint8_t>& index, std::vector<uint8_t> file) {
  if (choices.format % 4 == 3) {
    expect(crc32c(file) == portable_crc32c(file), "the two checksums agree");
    try {
      parse_example(file, kFeatures);
    } catch (const Damage&) {
    }
    if (!file.empty()) check_snappy(file, file[0]);
    const auto framing = Framing(1 + choices.mends_checksums % (kCount<Framing> - 1));
    piece_in(file, framing, {0, std::ssize(file)}, {choices.run_length, std::ssize(index)});
    return;
  }
  const RecordFormat format = RecordFormat(choices.format % 4);
  if (choices.mends_checksums && format == RecordFormat::kTfrecord) mend_tfrecord(file);
  if (choices.mends_checksums && format == RecordFormat::kWebdataset) mend_tar(file);
  FileSet& files = file_holding(file);
  if (!index.empty()) return read(format, files, indexed(format, index, file.size()));
  const std::vector<Extent> extents = walk(format, files, file.size(), 1 + choices.run_length);
  read(format, files, extents);
  expect(std::ranges::equal(std::as_bytes(std::span(extents)),
                            std::as_bytes(std::span<const Extent>(
                                walk_in_windows(format, file, 1 + 8 * choices.run_length)))),
         "windows find the same records");
  if (extents.empty() || format == RecordFormat::kWebdataset) return;
  const auto framing = format == RecordFormat::kTfrecord ? Framing::kTfrecord : Framing::kRecordio;
  piece_in(file, framing, extents[0], {0, choices.run_length});
}

}  // namespace
}  // namespace torchdali::records

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  torchdali::records::Choices choices;
  if (size < sizeof choices) return 0;
  std::memcpy(&choices, data, sizeof choices);
  const uint8_t *index = data + sizeof choices, *end = data + size;
  const uint8_t* file = index + std::min<size_t>(choices.index_size, end - index);
  torchdali::records::check(choices, {index, file}, {file, end});
  return 0;
}
