#include "codecs/jpeg/decode_cpu.h"

#include "codecs/jpeg/block_queue.h"
#include "codecs/jpeg/color_cpu.h"
#include "codecs/jpeg/progressive/scan_reader.h"
#include "codecs/jpeg/progressive/scans.h"

namespace torchdali::jpeg {
namespace {

// One component's blocks, down to the region's last row.
class Coefficients {
 public:
  Coefficients() = default;
  Coefficients(const Component& component, Rect kept, Arena& arena)
      : kept_(kept),
        across_(ceil_div(component.x.samples, 8)),
        nonzero_(arena.take<uint64_t>(size_t(across_) * rows())),
        values_(arena.take<int16_t>(64 * area_of(kept))) {}

  void clear() const {
    std::fill_n(nonzero_, size_t(across_) * rows(), 0);
    std::fill_n(values_, 64 * area_of(kept_), 0);
  }

  int rows() const { return kept_.y + kept_.height; }
  Block block(int x, int y) const { return {nonzero_[size_t(y) * across_ + x], values(x, y)}; }

  int16_t* values(int x, int y) const {
    const unsigned column = x - kept_.x, row = y - kept_.y;
    if (column >= unsigned(kept_.width) || row >= unsigned(kept_.height)) return nullptr;
    return values_ + 64 * (size_t(row) * kept_.width + column);
  }

 private:
  Rect kept_;
  int across_;
  uint64_t* nonzero_;
  int16_t* values_;
};

class Decoder {
 public:
  Decoder(const Task& task, const Scans& scans, const Coefficients* coefficients)
      : task_(task), bounds_(scans.bounds.data()), coefficients_(coefficients) {}

  bool read_scan(const Scan& scan) {
    const int count = scan.is_dc() && scan.refines ? 0 : scan.component_count;
    for (int place = 0; place < count; ++place)
      tables_[place].build(scan.codes[place], !scan.is_dc());
    if (scan.is_dc()) return read_dc(scan);

    const Coefficients coefficients = coefficients_[scan.components[0]];
    if (scan.refines) {
      return read_mcus(scan, [&](ScanReader& reader, int x, int y) {
        return reader.refine_ac(coefficients.block(x, y));
      });
    }
    return read_mcus(scan, [&](ScanReader& reader, int x, int y) {
      return reader.begin_ac(coefficients.block(x, y));
    });
  }

 private:
  bool read_dc(const Scan& scan) {
    return read_mcus(scan, [&](ScanReader& reader, int mcu_x, int mcu_y) {
      for (int place = 0; place < scan.component_count; ++place) {
        const int index = scan.components[place];
        const int across = blocks_per_mcu(scan, task_.frame.components[index].x);
        const int down = blocks_per_mcu(scan, task_.frame.components[index].y);
        for (int y = mcu_y * down; y < (mcu_y + 1) * down; ++y) {
          for (int x = mcu_x * across; x < (mcu_x + 1) * across; ++x) {
            int16_t* values = coefficients_[index].values(x, y);
            if (!(scan.refines ? reader.refine_dc(values) : reader.begin_dc(place, values))) {
              return false;
            }
          }
        }
      }
      return true;
    });
  }

  template <class ReadMcu>
  bool read_mcus(const Scan& scan, ReadMcu read_mcu) {
    const int across = scan.across, rows = scan.needed_rows;
    const uint32_t* bounds = bounds_ + scan.first_interval;
    for (int x = 0, y = 0; y < rows; ++bounds) {
      ScanReader reader(scan, tables_, task_.stream, 8 * bounds[0]);
      const uint32_t end_bit = 8 * bounds[1];
      for (int left = scan.interval_mcus; left > 0 && y < rows; --left) {
        if (!read_mcu(reader, x, y) || reader.position() > end_bit) return false;
        if (++x == across) x = 0, ++y;
      }
    }
    return true;
  }

  const Task& task_;
  const uint32_t* bounds_;
  const Coefficients* coefficients_;
  SymbolTable tables_[kMaxComponents];
};

void reconstruct(const uint16_t* quantisers, const Coefficients& coefficients, Plane plane,
                 BlockQueue& queue) {
  const int pitch = 8 * plane.blocks.width;
  for (int row = 0; row < plane.blocks.height; ++row) {
    for (int column = 0; column < plane.blocks.width; ++column) {
      const Block block = coefficients.block(plane.blocks.x + column, plane.blocks.y + row);
      for (uint64_t left = block.nonzero | 1; left; left &= left - 1) {
        const int zigzag = std::countr_zero(left);
        queue.store(zigzag, block.values[zigzag] * quantisers[zigzag]);
      }
      queue.finish_block(plane.samples + 8 * (size_t(row) * pitch + column), pitch);
    }
  }
}

TD_VECTORISED bool fill_planes(const Task& task, const Scans& scans,
                               const Coefficients* coefficients) {
  const Frame& frame = task.frame;
  for (int index = 0; index < frame.component_count; ++index) coefficients[index].clear();
  Decoder decoder(task, scans, coefficients);
  for (const Scan& scan : scans.list) {
    if (!decoder.read_scan(scan)) return false;
  }
  BlockQueue queue;
  for (int index = 0; index < frame.component_count; ++index) {
    reconstruct(frame.tables->quantisers[index], coefficients[index], task.planes[index], queue);
  }
  queue.flush();
  return queue.in_range();
}

}  // namespace

bool decode_progressive(const uint8_t* file, const Frame& frame, Rect region, Scratch& scratch,
                        Pixel* pixels) {
  Task task;
  cover_region(frame, region, task);
  task.file = file;
  task.pixels = pixels;
  Coefficients coefficients[kMaxComponents];
  RowBuffers rows{};
  scratch.lay_out([&](Arena& arena) {
    rows = place_row_buffers(region, arena);
    task.stream = arena.take<uint8_t>(stream_room(frame));
    place_planes(task, arena);
    for (int index = 0; index < frame.component_count; ++index) {
      coefficients[index] = {frame.components[index], task.planes[index].blocks, arena};
    }
  });
  Scans scans;
  if (!read_scans(task, task.stream, scans) || !fill_planes(task, scans, coefficients))
    return false;
  convert_rows(task, rows);
  return true;
}

}  // namespace torchdali::jpeg
