// Workers call this for every sample, and a torch operator would cost more than the work.
#include "codecs/registry.h"
#include "io/staging.h"

using namespace torchdali;

// All zeros unless a codec of ours takes the file, and Pillow is sure to decode it.
extern "C" __attribute__((visibility("default"))) ImageHeader torchdali_screen(const uint8_t* file,
                                                                               size_t size) {
  if (size > Staging::kLargestFile) return {};
  return header_of({file, size}, UINT64_MAX, Purpose::kScreening);
}
