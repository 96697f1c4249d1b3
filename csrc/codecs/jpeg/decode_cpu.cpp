#include "codecs/jpeg/decode_cpu.h"

#include <algorithm>

#include "codecs/jpeg/block_queue.h"
#include "codecs/jpeg/color_cpu.h"
#include "codecs/jpeg/huffman.h"
#include "codecs/jpeg/unstuff.h"
#include "codecs/jpeg/unstuff_cpu.h"

namespace torchdali::jpeg {
namespace {

bool unstuff_serially(const Task& task) {
  const uint8_t* at = task.file + task.frame.scan_start;
  uint8_t* out = task.stream;
  for (int ordinal = 0;; ++ordinal) {
    const uint8_t marker = unstuff_to_marker(at, task.file + task.frame.file_size, out);
    if (!marker || !note_marker(task, ordinal, marker, out - task.stream)) return false;
    if (!is_restart(marker)) {
      std::fill_n(out, kStreamPadding, 0);
      return true;
    }
  }
}

// Decodes block (x, y) of a component if its plane holds it, and otherwise only passes it.
void read_block(const Task& task, const StepTables& tables, int index, int x, int y,
                BitReader& reader, int& dc, bool& invalid, BlockQueue& queue) {
  const Component& component = task.frame.components[index];
  const int ac_table = 2 * component.code_pair + 1;
  const Lookup first = look_up(tables, ac_table - 1, reader.peek(), invalid);
  dc += step_value(first.single, reader.peek());

  const Plane& plane = task.planes[index];
  const unsigned column = x - plane.blocks.x, row = y - plane.blocks.y;
  if (column >= unsigned(plane.blocks.width) || row >= unsigned(plane.blocks.height)) {
    reader.skip(step_bits(first.group));
    for (int zigzag = step_advance(first.group); zigzag < 64;) {
      const Step step = longest_step(look_up(tables, ac_table, reader.peek(), invalid), zigzag);
      reader.skip(step_bits(step));
      zigzag += step_advance(step);
    }
    return;
  }

  reader.skip(step_bits(first.single));
  const uint16_t* quantisers = task.frame.tables->quantisers[index];
  const auto store = [&](int zigzag, int value) {
    queue.store(zigzag, value * quantisers[zigzag]);
  };
  store(0, int16_t(dc));
  decode_ac(
      reader, tables.codes[ac_table],
      [&](uint32_t prefix) { return tables.lookups[ac_table][prefix].single; }, invalid, store);
  const int pitch = 8 * plane.blocks.width;
  queue.finish_block(plane.samples + size_t{8} * (row * pitch + column), pitch);
}

bool read_interval(const Task& task, const StepTables& tables, int interval, BlockQueue& queue) {
  const Frame& frame = task.frame;
  BitReader reader(task.stream, interval ? 8 * task.interval_ends[interval - 1] : 0);
  const uint32_t end_bit = 8 * task.interval_ends[interval];
  const int end_mcu = std::min((interval + 1) * frame.interval_mcus, task.end_mcu);
  int predictors[kMaxComponents] = {};
  bool invalid = false;
  for (int mcu = interval * frame.interval_mcus; mcu < end_mcu; ++mcu) {
    const int mcu_x = mcu % frame.mcus_across, mcu_y = mcu / frame.mcus_across;
    for (int index = 0; index < frame.component_count; ++index) {
      const int across = frame.components[index].x.blocks_per_mcu;
      const int down = frame.components[index].y.blocks_per_mcu;
      for (int y = mcu_y * down; y < (mcu_y + 1) * down; ++y) {
        for (int x = mcu_x * across; x < (mcu_x + 1) * across; ++x) {
          read_block(task, tables, index, x, y, reader, predictors[index], invalid, queue);
          if (invalid || reader.position() > end_bit) return false;
        }
      }
    }
  }
  return true;
}

TD_VECTORISED bool fill_planes(const Task& task, StepTables& tables) {
  Team team;
  build_tables(team, task.frame, tables);
  BlockQueue queue;
  const int mcus = task.frame.interval_mcus;
  for (int interval = task.first_mcu / mcus; interval * mcus < task.end_mcu; ++interval) {
    if (!read_interval(task, tables, interval, queue)) return false;
  }
  queue.flush();
  return queue.in_range();
}

}  // namespace

bool decode_serially(const uint8_t* file, const Frame& frame, Rect region, Scratch& scratch,
                     Pixel* pixels) {
  Task task;
  cover_region(frame, region, task);
  task.file = file;
  task.pixels = pixels;
  StepTables* tables = nullptr;
  RowBuffers rows{};
  scratch.lay_out([&](Arena& arena) {
    tables = arena.take<StepTables>(1);
    rows = place_row_buffers(region, arena);
    place_stream(task, arena);
    place_planes(task, arena);
  });
  if (!unstuff_serially(task) || !fill_planes(task, *tables)) return false;
  convert_rows(task, rows);
  return true;
}

}  // namespace torchdali::jpeg
