// Turns a scan into a plain bit stream: FF 00 becomes FF, and markers are noted and dropped.
//
// This stage always reads the whole scan. If its markers are in order, nothing in the entropy data
// can make libjpeg fail, so later stages may stop at the region's last row.
#pragma once

#include "codecs/jpeg/task.h"
#include "common/team.h"

namespace torchdali::jpeg {

TD_PORTABLE bool is_restart(uint8_t marker) { return (marker & 0xF8) == 0xD0; }

// Notes the scan's marker number `ordinal`. Returns whether it is one that may stand there.
TD_PORTABLE bool note_marker(const Task& task, int ordinal, uint8_t marker, uint32_t stream_bytes) {
  constexpr uint8_t kEndOfImage = 0xD9;
  if (ordinal < task.frame.intervals) task.interval_ends[ordinal] = stream_bytes;
  if (ordinal < task.frame.intervals - 1) return marker == 0xD0 + ordinal % 8;
  return marker == kEndOfImage || is_restart(marker);
}

constexpr int kChunkBytes = 16;

struct alignas(kChunkBytes) Chunk {
  uint32_t words[kChunkBytes / 4];
};

// A bit for each byte of a chunk.
struct ChunkMarks {
  uint16_t kept, restarts;
  uint16_t ends;    // Other markers.
  uint16_t strays;  // The middle of FF FF 00, which libjpeg's two readers take differently.
};

struct UnstuffMemory {
  Chunk chunks[kTeamSize];
  ChunkMarks marks[kTeamSize];
  uint32_t counts[kTeamSize];  // Kept bytes in the low half, restart markers in the high half.
  uint8_t kept[kTeamSize * kChunkBytes];
  uint32_t end;
};

TD_PORTABLE uint32_t zero_bytes(uint32_t word) {
  const uint32_t tops = ~(((word & 0x7F7F7F7F) + 0x7F7F7F7F) | word) & 0x80808080;
  return (tops >> 7) * 0x01020408 >> 24;
}

// The bits of the bytes from `at` on that lie before `limit`, for a chunk and one byte more.
TD_PORTABLE uint32_t bytes_before(uint32_t at, uint32_t limit) {
  return (1u << clamp(int(limit - at), 0, kChunkBytes + 1)) - 1;
}

TD_PORTABLE ChunkMarks mark_chunk(const uint8_t* file, uint32_t at, const Chunk& chunk,
                                  uint32_t start, uint32_t size) {
  const uint32_t in_scan = bytes_before(at, size) & ~bytes_before(at, start);
  uint32_t ones = 0, zeros = (at + kChunkBytes < size && file[at + kChunkBytes] == 0) << 16;
  TD_UNROLL
  for (int word = 0; word < kChunkBytes / 4; ++word) {
    zeros |= zero_bytes(chunk.words[word]) << 4 * word;
    ones |= zero_bytes(~chunk.words[word]) << 4 * word;
  }
  ones &= in_scan;
  zeros &= in_scan;
  const uint32_t escaped = (ones << 1 | (at > start && file[at - 1] == 0xFF)) & in_scan;
  const uint32_t stuffed = ones & zeros >> 1;

  ChunkMarks marks{};
  marks.kept = (in_scan & ~escaped & ~ones) | stuffed;
  marks.strays = escaped & stuffed;
  for (uint32_t markers = escaped & ~zeros & ~ones & 0xFFFF; markers; markers &= markers - 1) {
    const int byte = lowest_one(markers);
    const bool restart = is_restart(file[at + byte]);
    marks.restarts |= restart << byte;
    marks.ends |= !restart << byte;
  }
  return marks;
}

TD_PORTABLE void unstuff_in_parallel(Team& team, const Task& task, UnstuffMemory& memory) {
  const uint8_t* file = task.file;
  uint8_t* stream = task.stream;
  const uint32_t start = task.frame.scan_start, size = task.frame.file_size;
  uint32_t written = 0, restarts = 0, end = size;
  team.each(1, [&](int) { memory.end = size; });

  for (uint32_t base = start / kChunkBytes * kChunkBytes; base < end; base += sizeof memory.kept) {
    const int chunks = lesser<uint32_t>(kTeamSize, ceil_div<uint32_t>(size - base, kChunkBytes));
    team.each(chunks, [&](int index) {
      const uint32_t at = base + index * kChunkBytes;
      const Chunk chunk = *reinterpret_cast<const Chunk*>(file + at);
      const ChunkMarks marks = mark_chunk(file, at, chunk, start, size);
      if (marks.ends) team.lower(memory.end, at + lowest_one(marks.ends));
      memory.chunks[index] = chunk;
      memory.marks[index] = marks;
    });
    end = memory.end;

    team.each(chunks, [&](int index) {
      const uint32_t in_scan = bytes_before(base + index * kChunkBytes, end);
      ChunkMarks& marks = memory.marks[index];
      marks.kept &= in_scan;
      marks.restarts &= in_scan;
      if (marks.strays & in_scan) *task.verdict = Verdict::kDamaged;
      memory.counts[index] = count_ones(marks.kept) | count_ones(marks.restarts) << 16;
    });
    const uint32_t total = team.scan(memory.counts, chunks);

    team.each(chunks, [&](int index) {
      const Chunk chunk = memory.chunks[index];
      const ChunkMarks marks = memory.marks[index];
      const uint32_t before = memory.counts[index] & 0xFFFF;
      int ordinal = restarts + (memory.counts[index] >> 16);
      for (uint32_t markers = marks.restarts; markers; markers &= markers - 1) {
        const int byte = lowest_one(markers);
        const uint32_t position = written + before + count_ones(marks.kept & ((1u << byte) - 1));
        const uint8_t marker = file[base + index * kChunkBytes + byte];
        if (!note_marker(task, ordinal++, marker, position)) *task.verdict = Verdict::kDamaged;
      }
      uint8_t* next = memory.kept + before;
      TD_UNROLL
      for (int byte = 0; byte < kChunkBytes; ++byte) {
        if (marks.kept >> byte & 1) *next++ = chunk.words[byte / 4] >> 8 * (byte % 4);
      }
    });
    // The detour through shared memory makes the writes to the stream contiguous.
    team.each(total & 0xFFFF, [&](int byte) { stream[written + byte] = memory.kept[byte]; });
    written += total & 0xFFFF;
    restarts += total >> 16;
  }

  team.each(kStreamPadding, [&](int byte) { stream[written + byte] = 0; });
  team.each(1, [&](int) {
    if (end == size || !note_marker(task, restarts, file[end], written))
      *task.verdict = Verdict::kDamaged;
  });
}

}  // namespace torchdali::jpeg
