// Gathers a batch's encoded files into one buffer, from which the GPU gets them in one copy.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "common/bytes.h"
#include "generated/schema.h"

namespace torchdali {

// Safe to fill from several threads.
class Staging {
 public:
  // Bit positions within a file must fit 32 bits.
  static constexpr size_t kLargestFile = size_t{500} << 20;

  explicit Staging(std::span<uint8_t> memory) : memory_(memory) {}

  // A slot, with `spare` bytes of room after it. It is empty for a file that is empty or too large,
  // and when the buffer is full.
  std::span<uint8_t> reserve(size_t size, size_t spare = 0);
  // Whether an earlier Staging has given the file a slot in this memory.
  bool holds(Bytes file) const;

  const uint8_t* data() const { return memory_.data(); }
  // The buffer size at which every file would have had room.
  size_t needed() const { return needed_; }
  bool overflowed() const { return needed_ > memory_.size(); }

  // The room that a file takes. Kernels may read all of it.
  static size_t slot_size(size_t file_size);

 private:
  std::span<uint8_t> memory_;
  std::atomic<size_t> needed_{0};
};

}  // namespace torchdali
