#include "codecs/png/inflate.h"

#include <memory>
#include <new>

#include "codecs/shared_library.h"

namespace torchdali::png {
namespace {

struct Libdeflate {
  void* (*create)();
  void (*destroy)(void* decompressor);
  int (*decompress)(void* decompressor, const void* input, size_t input_size, void* output,
                    size_t room, size_t* read, size_t* written);
  uint32_t (*crc32)(uint32_t state, const void* bytes, size_t size);
};

struct Zlib {
  int (*uncompress)(uint8_t* output, unsigned long* output_size, const uint8_t* input,
                    unsigned long* input_size);
  unsigned long (*crc32)(unsigned long state, const uint8_t* bytes, size_t size);
};

std::optional<Libdeflate> libdeflate;

const std::optional<Zlib>& zlib() {
  static const std::optional<Zlib> functions = [] {
    Zlib found;
    const bool has_all = find_function("libz.so.1", "uncompress2", found.uncompress) &&
                         find_function("libz.so.1", "crc32_z", found.crc32);
    return has_all ? std::optional(found) : std::nullopt;
  }();
  return functions;
}

}  // namespace

bool use_libdeflate(const char* path) {
  Libdeflate found;
  const bool has_all = find_function(path, "libdeflate_alloc_decompressor", found.create) &&
                       find_function(path, "libdeflate_free_decompressor", found.destroy) &&
                       find_function(path, "libdeflate_zlib_decompress_ex", found.decompress) &&
                       find_function(path, "libdeflate_crc32", found.crc32);
  libdeflate = has_all ? std::optional(found) : std::nullopt;
  return has_all;
}

bool can_inflate() { return libdeflate || zlib(); }

std::optional<size_t> inflate(Bytes input, std::span<uint8_t> output) {
  size_t written = output.size(), read = input.size();
  int error;
  if (libdeflate) {
    const std::unique_ptr<void, void (*)(void*)> state(libdeflate->create(), libdeflate->destroy);
    if (!state) throw std::bad_alloc();
    error = libdeflate->decompress(state.get(), input.data(), input.size(), output.data(),
                                   output.size(), &read, &written);
  } else {
    error = zlib()->uncompress(output.data(), &written, input.data(), &read);
  }
  if (error || read != input.size()) return std::nullopt;
  return written;
}

uint32_t crc32(Bytes bytes) {
  return libdeflate ? libdeflate->crc32(0, bytes.data(), bytes.size())
                    : zlib()->crc32(0, bytes.data(), bytes.size());
}

}  // namespace torchdali::png
