#include "codecs/png/inflate.h"

#include <dlfcn.h>

namespace torchdali::png {
namespace {

using Uncompress = int(uint8_t* output, unsigned long* output_size, const uint8_t* input,
                       unsigned long* input_size);

Uncompress* find_uncompress() {
  static void* const library = dlopen("libz.so.1", RTLD_NOW | RTLD_LOCAL);
  static void* const function = library ? dlsym(library, "uncompress2") : nullptr;
  return reinterpret_cast<Uncompress*>(function);
}

}  // namespace

bool can_inflate() { return find_uncompress(); }

std::optional<size_t> inflate(Bytes input, std::span<uint8_t> output) {
  unsigned long written = output.size(), read = input.size();
  const int error = find_uncompress()(output.data(), &written, input.data(), &read);
  if (error || read != input.size()) return std::nullopt;
  return written;
}

}  // namespace torchdali::png
