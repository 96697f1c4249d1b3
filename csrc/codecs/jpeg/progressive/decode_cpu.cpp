// A component's AC scans are read side by side, a row of blocks at a time, and the row is then
// transformed. So its coefficients never leave the processor's nearest cache.
#include "codecs/jpeg/decode_cpu.h"

#include "codecs/jpeg/block_queue.h"
#include "codecs/jpeg/color_cpu.h"
#include "codecs/jpeg/progressive/readers_cpu.h"
#include "codecs/jpeg/progressive/scans.h"

namespace torchdali::jpeg {
namespace {

struct Buffers {
  int16_t* dc[kMaxComponents];  // For each block of the planes.
  // These three are for one row.
  int16_t* scanned_dc;
  uint64_t* nonzero;
  BlockGroup* groups;
};

Buffers place_buffers(const Task& task, Arena& arena) {
  const Frame& frame = task.frame;
  Buffers buffers{};
  int most_kept = 0;
  for (int index = 0; index < frame.component_count; ++index) {
    buffers.dc[index] = arena.take<int16_t>(area_of(task.planes[index].blocks));
    most_kept = std::max(most_kept, task.planes[index].blocks.width);
  }
  buffers.scanned_dc = arena.take<int16_t>(frame.mcus_across * frame.slots);
  buffers.nonzero = arena.take<uint64_t>(ceil_div(frame.width, 8));
  buffers.groups = arena.take<BlockGroup>(ceil_div(most_kept, kLanes));
  return buffers;
}

// Adds the bits of a row of MCUs to the values of the planes' blocks.
void keep_dc(const Task& task, const Scan& scan, int mcu_y, int slots, const Buffers& buffers) {
  const int16_t* scanned = buffers.scanned_dc;
  for (int place = 0; place < scan.component_count; ++place) {
    const int index = scan.components[place];
    const Rect kept = task.planes[index].blocks;
    const int across = blocks_per_mcu(scan, task.frame.components[index].x);
    const int down = blocks_per_mcu(scan, task.frame.components[index].y);
    for (int slot = 0; slot < across * down; ++slot, ++scanned) {
      const int row = mcu_y * down + slot / across - kept.y;
      if (row < 0 || row >= kept.height) continue;
      int16_t* dc = buffers.dc[index] + size_t(row) * kept.width;
      ptrdiff_t mcu = ceil_div(kept.x - slot % across, across);
      for (ptrdiff_t x = mcu * across + slot % across - kept.x; x < kept.width; x += across) {
        dc[x] |= scanned[mcu++ * slots];
      }
    }
  }
}

bool read_dc(const Task& task, const Scans& scans, const Buffers& buffers) {
  for (int index = 0; index < task.frame.component_count; ++index) {
    std::fill_n(buffers.dc[index], area_of(task.planes[index].blocks), 0);
  }
  for (const Scan& scan : scans.list) {
    if (!scan.is_dc()) continue;
    DcReader reader(task.frame, scan, task.stream, scans.bounds.data());
    for (int y = 0; y < scan.needed_rows; ++y) {
      if (!reader.read_row(buffers.scanned_dc)) return false;
      keep_dc(task, scan, y, reader.slots(), buffers);
    }
  }
  return true;
}

// Writes a row of blocks, and leaves their groups zero. Returns false if a value is out of range.
TD_VECTORISED bool transform_row(BlockGroup* groups, const int16_t* dc, const uint16_t* quantisers,
                                 size_t blocks, uint8_t* samples) {
  using Coefficients = int16_t __attribute__((vector_size(kLanes * sizeof(int16_t))));
  RangeCheck<Lanes> check;
  for (size_t first = 0; first < blocks; first += kLanes) {
    BlockGroup& group = groups[first / kLanes];
    const size_t count = std::min<size_t>(kLanes, blocks - first);
    std::copy_n(dc + first, count, group[0]);
    const auto load = [&](int zigzag) {
      Coefficients values;
      std::memcpy(&values, group[zigzag], sizeof values);
      std::memset(group[zigzag], 0, sizeof values);
      return check(__builtin_convertvector(values, Lanes) * quantisers[zigzag]);
    };
    Lanes lines[8][2];
    inverse_dct(load, check, [&](int line, Lanes l, Lanes r) {
      lines[line][0] = Lanes{l[0], r[0], l[1], r[1], l[2], r[2], l[3], r[3]};
      lines[line][1] = Lanes{l[4], r[4], l[5], r[5], l[6], r[6], l[7], r[7]};
    });
    for (size_t line = 0; line < 8; ++line) {
      uint8_t* to = samples + 8 * (line * blocks + first);
      // With a constant size, all but the row's last copy are two stores.
      count == kLanes ? std::memcpy(to, lines[line], 8 * kLanes)
                      : std::memcpy(to, lines[line], 8 * count);
    }
  }
  return in_range(check);
}

bool fill_plane(const Task& task, const Scans& scans, int index, const Buffers& buffers) {
  const auto is_own = [&](const Scan& scan) {
    return !scan.is_dc() && scan.components[0] == index;
  };
  const size_t count = std::ranges::count_if(scans.list, is_own);
  const auto readers = std::make_unique_for_overwrite<AcReader[]>(count);
  for (AcReader* next = readers.get(); const Scan& scan : scans.list) {
    if (is_own(scan)) (next++)->start(scan, task.stream, scans.bounds.data());
  }

  const auto [kept, samples] = task.planes[index];
  std::memset(buffers.groups, 0, ceil_div(kept.width, kLanes) * sizeof(BlockGroup));
  for (int row = -kept.y; row < kept.height; ++row) {
    std::fill_n(buffers.nonzero, ceil_div(task.frame.components[index].x.samples, 8), 0);
    const BlockRow blocks{buffers.nonzero, row < 0 ? 0 : kept.x, row < 0 ? 0 : kept.width,
                          buffers.groups};
    for (AcReader& reader : std::span(readers.get(), count)) {
      if (!reader.read_row(blocks)) return false;
    }
    if (row < 0) continue;
    const size_t first = size_t(row) * kept.width;
    if (!transform_row(buffers.groups, buffers.dc[index] + first,
                       task.frame.tables->quantisers[index], kept.width, samples + 64 * first)) {
      return false;
    }
  }
  return true;
}

}  // namespace

bool decode_progressive(const uint8_t* file, const Frame& frame, Rect region, Scratch& scratch,
                        Pixel* pixels) {
  Task task;
  cover_region(frame, region, task);
  task.file = file;
  task.pixels = pixels;
  Buffers buffers{};
  RowBuffers rows{};
  scratch.lay_out([&](Arena& arena) {
    rows = place_row_buffers(region, arena);
    task.stream = arena.take<uint8_t>(stream_room(frame));
    place_planes(task, arena);
    buffers = place_buffers(task, arena);
  });
  Scans scans;
  if (!read_scans(task, task.stream, scans) || !read_dc(task, scans, buffers)) return false;
  for (int index = 0; index < frame.component_count; ++index) {
    if (!fill_plane(task, scans, index, buffers)) return false;
  }
  convert_rows(task, rows);
  return true;
}

}  // namespace torchdali::jpeg
