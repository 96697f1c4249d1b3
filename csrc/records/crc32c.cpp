#include "records/crc32c.h"

#include <array>

#if defined(__x86_64__)
#include <nmmintrin.h>
#define TD_CRC_TARGET __attribute__((target("sse4.2")))
#define TD_CRC_WORD _mm_crc32_u64
#define TD_HAS_CRC __builtin_cpu_supports("sse4.2")
#elif defined(__ARM_FEATURE_CRC32)
#include <arm_acle.h>
#define TD_CRC_TARGET
#define TD_CRC_WORD __crc32cd
#define TD_HAS_CRC true
#endif

namespace torchdali::records {
namespace {

using Table = std::array<uint32_t, 256>;

// Table k has the effect of a byte that k more follow.
constexpr std::array<Table, 8> kTables = [] {
  std::array<Table, 8> tables{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t state = byte;
    for (Table& table : tables) {
      for (int bit = 0; bit < 8; ++bit) state = state >> 1 ^ (state & 1 ? 0x82F63B78 : 0);
      table[byte] = state;
    }
  }
  return tables;
}();

uint64_t word_at(const uint8_t* bytes) {
  uint64_t word;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

constexpr uint32_t add_word(uint32_t state, uint64_t word) {
  uint32_t next = 0;
  for (int k = 0; k < 8; ++k) next ^= kTables[7 - k][(word ^ state) >> 8 * k & 255];
  return next;
}

uint32_t add_bytes(uint32_t state, Bytes bytes) {
  for (; bytes.size() >= 8; bytes = bytes.subspan(8))
    state = add_word(state, word_at(bytes.data()));
  for (const uint8_t byte : bytes) state = state >> 8 ^ kTables[0][(state ^ byte) & 255];
  return state;
}

#ifdef TD_CRC_WORD
constexpr size_t kLane = 1024;

// What a lane of zeros makes of each byte of the state. The checksum is linear.
constexpr std::array<Table, 4> kAcrossLane = [] {
  std::array<Table, 4> tables{};
  for (int bit = 0; bit < 32; ++bit) {
    uint32_t state = 1u << bit;
    for (size_t at = 0; at < kLane; at += 8) state = add_word(state, 0);
    for (int byte = 0; byte < 256; ++byte) tables[bit / 8][byte] ^= byte >> bit % 8 & 1 ? state : 0;
  }
  return tables;
}();

uint32_t across_lane(uint32_t state) {
  uint32_t next = 0;
  for (int k = 0; k < 4; ++k) next ^= kAcrossLane[k][state >> 8 * k & 255];
  return next;
}

// Three lanes at once, as the instruction takes three cycles and one can start in each.
TD_CRC_TARGET uint32_t add_bytes_in_hardware(uint32_t state, Bytes bytes) {
  for (; bytes.size() >= 3 * kLane; bytes = bytes.subspan(3 * kLane)) {
    uint64_t first = state, second = 0, third = 0;
    for (const uint8_t* at = bytes.data(); at < bytes.data() + kLane; at += 8) {
      first = TD_CRC_WORD(first, word_at(at));
      second = TD_CRC_WORD(second, word_at(at + kLane));
      third = TD_CRC_WORD(third, word_at(at + 2 * kLane));
    }
    state = across_lane(across_lane(first) ^ second) ^ third;
  }
  for (; bytes.size() >= 8; bytes = bytes.subspan(8))
    state = TD_CRC_WORD(state, word_at(bytes.data()));
  return add_bytes(state, bytes);
}
#endif

}  // namespace

uint32_t portable_crc32c(Bytes bytes) { return ~add_bytes(~0u, bytes); }

uint32_t crc32c(Bytes bytes) {
#ifdef TD_CRC_WORD
  if (TD_HAS_CRC) return ~add_bytes_in_hardware(~0u, bytes);
#endif
  return portable_crc32c(bytes);
}

}  // namespace torchdali::records
