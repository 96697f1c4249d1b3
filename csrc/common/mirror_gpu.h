// Descriptors are written in pinned memory, and reach the same offsets on the device in one copy.
#pragma once

#include <cstring>

#include "common/arena.h"
#include "common/launch.h"

namespace torchdali {

template <class T>
struct Mirrored {
  T *host, *device;

  Mirrored operator+(size_t count) const { return {host + count, device + count}; }
};

template <class T>
struct MirroredList {
  Mirrored<T> items{};
  int count = 0;

  void add(const T& item) { items.host[count++] = item; }
};

class Mirror {
 public:
  Mirror(std::span<uint8_t> host, std::span<uint8_t> device)
      : base_{host.data(), device.data()}, host_(host), device_(device) {}

  template <class T>
  Mirrored<T> take(size_t count) {
    return {host_.take<T>(count), device_.take<T>(count)};
  }

  // Returns where the bytes will be on the device.
  const uint8_t* copy(const void* bytes, size_t size) {
    const Mirrored<uint8_t> place = take<uint8_t>(size);
    if (size) std::memcpy(place.host, bytes, size);
    return place.device;
  }

  Mirrored<uint8_t> base() const { return base_; }
  size_t used() const { return host_.used(); }

 private:
  Mirrored<uint8_t> base_;
  Arena host_, device_;
};

// Builds a Tiling, an item at a time.
class Tiler {
 public:
  Tiler() = default;
  explicit Tiler(Mirrored<uint32_t> first_tiles)
      : host_(first_tiles.host), tiling_{first_tiles.device, 0, 0} {}

  void add(uint32_t tiles) {
    host_[tiling_.items++] = tiling_.tiles;
    tiling_.tiles += tiles;
  }

  const Tiling& tiling() const { return tiling_; }

 private:
  uint32_t* host_ = nullptr;
  Tiling tiling_{};
};

}  // namespace torchdali
