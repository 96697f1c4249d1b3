#include "codecs/webp/libwebp.h"

#include "codecs/shared_library.h"

namespace torchdali::webp {
namespace {

// The structures of this version of the decoder's ABI. The library refuses it if they have changed.
constexpr int kAbiVersion = 0x0209;
constexpr int kRgba = 1;

struct BitstreamFeatures {
  int width, height, has_alpha;
  int unused[7];
};

struct Buffer {
  int colour_space, width, height, is_external;
  void* pixels;
  int stride;
  size_t size;
  uint64_t unused[10];
};

struct Options {
  int skips_filter, repeats_chroma, crops;
  Rect window;
  int unused[12];
};

struct Config {
  BitstreamFeatures input;
  Buffer output;
  Options options;
};

static_assert(sizeof(Buffer) == 120 && sizeof(Config) == 240);

struct Libwebp {
  int (*get_features)(const uint8_t* data, size_t size, BitstreamFeatures*, int abi_version);
  int (*init_config)(Config*, int abi_version);
  int (*decode)(const uint8_t* data, size_t size, Config*);
};

std::optional<Libwebp> libwebp;

}  // namespace

bool use_libwebp(const char* path) {
  Libwebp found;
  Config config;
  const bool works = find_function(path, "WebPGetFeaturesInternal", found.get_features) &&
                     find_function(path, "WebPInitDecoderConfigInternal", found.init_config) &&
                     find_function(path, "WebPDecode", found.decode) &&
                     found.init_config(&config, kAbiVersion);
  libwebp = works ? std::optional(found) : std::nullopt;
  return works;
}

std::optional<Features> features_of(Bytes data) {
  BitstreamFeatures found;
  if (!libwebp || libwebp->get_features(data.data(), data.size(), &found, kAbiVersion) != 0) {
    return std::nullopt;
  }
  return Features{found.width, found.height, found.has_alpha != 0};
}

bool decode_window(Bytes data, Rect window, Pixel* pixels) {
  Config config;
  libwebp->init_config(&config, kAbiVersion);
  config.output.colour_space = kRgba;
  config.output.is_external = 1;
  config.output.pixels = pixels;
  config.output.stride = window.width * sizeof(Pixel);
  config.output.size = area_of(window) * sizeof(Pixel);
  config.options.crops = 1;
  config.options.window = window;
  return libwebp->decode(data.data(), data.size(), &config) == 0;
}

}  // namespace torchdali::webp
