// Bump allocation from memory that someone else owns.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <stdexcept>

#ifdef TD_GUARD_ARENAS
#include <sanitizer/asan_interface.h>
#endif

namespace torchdali {

constexpr size_t round_up(size_t value, size_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

// An arena without memory only counts, so one routine both sizes and places its buffers.
class Arena {
 public:
  static constexpr size_t kAlignment = 128;

  Arena() = default;
  explicit Arena(std::span<uint8_t> memory)
      : base_(reinterpret_cast<uintptr_t>(memory.data())), capacity_(memory.size()) {}

  // Throws std::length_error if the items would pass the end of the memory.
  template <class T>
  T* take(size_t count) {
    if (count > (used_ < capacity_ ? capacity_ - used_ : 0) / sizeof(T)) {
      throw std::length_error("torchdali bug: a buffer does not fit the memory that was set aside");
    }
    T* start = reinterpret_cast<T*>(base_ + used_);
    used_ += round_up(count * sizeof(T), kAlignment);
#ifdef TD_GUARD_ARENAS
    // For fuzzing: a gap shows AddressSanitizer where each buffer ends.
    used_ += kAlignment;
    if (base_) ASAN_POISON_MEMORY_REGION(start + count, base_ + used_ - uintptr_t(start + count));
#endif
    return start;
  }

  std::span<uint8_t> take_area(size_t size) { return {take<uint8_t>(size), size}; }

  size_t used() const { return used_; }

 private:
  uintptr_t base_ = 0;
  size_t capacity_ = SIZE_MAX;
  size_t used_ = 0;
};

// Uninitialised host memory that is reused from one image to the next.
class Scratch {
 public:
  // Invalidates what earlier calls returned.
  template <class T>
  T* hold(size_t count) {
    const size_t bytes = count * sizeof(T) + Arena::kAlignment;
    if (bytes > capacity_) {
      capacity_ = 0;
      memory_.reset();
      memory_.reset(new uint8_t[bytes]);
      capacity_ = bytes;
    }
    if (bytes > capacity_ / 4) idle_images_ = 0;
#ifdef TD_GUARD_ARENAS
    ASAN_UNPOISON_MEMORY_REGION(memory_.get(), capacity_);
#endif
    return reinterpret_cast<T*>(
        round_up(reinterpret_cast<uintptr_t>(memory_.get()), Arena::kAlignment));
  }

  // Calls place(arena) twice: to size the buffers that it takes, and then to place them here.
  template <class Place>
  void lay_out(Place place) {
    Arena sizing;
    place(sizing);
    Arena arena({hold<uint8_t>(sizing.used()), sizing.used()});
    place(arena);
  }

  // After each image. Lets go of what a rare large one has left behind.
  void age() {
    if (capacity_ < kAlwaysKept || ++idle_images_ < 32) return;
    memory_.reset();
    capacity_ = 0;
  }

 private:
  static constexpr size_t kAlwaysKept = 16 << 20;

  std::unique_ptr<uint8_t[]> memory_;
  int idle_images_ = 0;
  size_t capacity_ = 0;
};

}  // namespace torchdali
