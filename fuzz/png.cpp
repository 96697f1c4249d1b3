// All that reads a PNG file. An input is a Margins, and then the file.
#include "codecs/png/decode.h"
#include "codecs/png/inflate.h"
#include "regions.h"

namespace torchdali::png {
namespace {

// So that mutations get past them.
void mend_checksums(std::vector<uint8_t>& file) {
  for (size_t at = 8, size; at + 12 <= file.size(); at += 12 + size) {
    uint32_t word;
    std::memcpy(&word, &file[at], sizeof word);
    size = __builtin_bswap32(word);
    if (at + 12 + size > file.size()) return;
    word = __builtin_bswap32(crc32({&file[at + 4], 4 + size}));
    std::memcpy(&file[at + 8 + size], &word, sizeof word);
  }
}

Image decoded(const Header& header, Rect region) {
  Scratch scratch;
  std::vector<Pixel> pixels(area_of(region));
  if (!decode(header, region, scratch, pixels.data())) return std::nullopt;
  for (Pixel& pixel : pixels) pixel &= 0xFFFFFF;
  return pixels;
}

// Gives the header new rows, made of the file's bytes, since few mutated streams inflate.
std::vector<uint8_t> give_sound_stream(Bytes file, Header& header) {
  std::vector<uint8_t> lines;
  for (const Pass& pass : header.passes()) {
    const size_t line_size = 1 + header.bytes_of(pass.columns_before(header.width));
    for (size_t at = 0; at < header.lines_size(pass); ++at) {
      lines.push_back(file[lines.size() % file.size()] % (at % line_size ? 256 : 5));
    }
  }
  const uint8_t low = lines.size(), high = lines.size() >> 8;
  std::vector<uint8_t> chunk{'I', 'D', 'A',  'T',           0x78,          1,
                             1,   low, high, uint8_t(~low), uint8_t(~high)};
  chunk.insert(chunk.end(), lines.begin(), lines.end());
  const auto append = [&](uint32_t word) {
    for (int shift = 24; shift >= 0; shift -= 8) chunk.push_back(word >> shift);
  };
  uint32_t sum = 1, sum_of_sums = 0;
  for (const uint8_t byte : lines) {
    sum = (sum + byte) % 65521;
    sum_of_sums = (sum_of_sums + sum) % 65521;
  }
  append(sum_of_sums << 16 | sum);
  append(crc32(chunk));
  header.data = {Bytes(chunk).subspan(4, chunk.size() - 8)};
  header.data_size = header.data[0].size();
  return chunk;
}

void check_decoding(Margins margins, const Header& header) {
  const Rect region = margins.region(header.width, header.height);
  const Image whole = decoded(header, {0, 0, header.width, header.height});
  expect_part(decoded(header, region), region, whole, header.width);
  if (header.is_interlaced) return;
  Scratch scratch;
  std::vector<uint8_t> rows(header.bytes_of(header.width) * header.height);
  expect(read_rows(header, scratch, rows.data()) || !whole, "a sound file has rows");
}

void check(Margins margins, std::vector<uint8_t> file) {
  constexpr size_t kMostMadeUp = 4096;  // Bytes of rows.
  mend_checksums(file);
  Header header;
  if (!parse_header(file, kMostPixels, header)) return;
  check_decoding(margins, header);
  if (header.lines_size() > kMostMadeUp) return;
  const std::vector<uint8_t> chunk = give_sound_stream(file, header);
  check_decoding(margins, header);
}

}  // namespace
}  // namespace torchdali::png

extern "C" int LLVMFuzzerInitialize(int*, char***) {
  torchdali::expect(torchdali::png::use_libdeflate("libdeflate.so.0"), "the system has libdeflate");
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  torchdali::Margins margins;
  if (size < sizeof margins) return 0;
  std::memcpy(&margins, data, sizeof margins);
  // A copy, so that the sanitizer guards both of its ends.
  torchdali::png::check(margins, std::vector<uint8_t>(data + sizeof margins, data + size));
  return 0;
}
