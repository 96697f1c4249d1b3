#include "codecs/jpeg/block_queue.h"
#include "codecs/jpeg/color_cpu.h"
#include "codecs/jpeg/decode_cpu.h"
#include "codecs/jpeg/progressive/scan_reader.h"
#include "codecs/jpeg/unstuff.h"
#include "codecs/jpeg/unstuff_cpu.h"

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
  Decoder(const Task& task, const Coefficients* coefficients)
      : task_(task), frame_(task.frame), coefficients_(coefficients) {}

  bool read_scans() {
    constexpr uint8_t kEndOfImage = 0xD9;
    const Bytes file(task_.file, frame_.file_size);
    Segments segments;
    Progression progression(frame_.component_count);
    for (size_t start = read_to_first_scan(file, segments); start;
         start = read_to_next_scan(file, at_ - 2 - task_.file, segments)) {
      at_ = task_.file + start;
      const std::optional<Scan> scan = progression.add(segments);
      if (!scan || !read_scan(*scan, segments.restart_interval)) return false;
      if (progression.is_complete()) return at_[-1] == kEndOfImage;
    }
    return false;
  }

 private:
  // Leaves at_ behind the marker that ends the scan.
  bool read_scan(const Scan& scan, int restart_interval) {
    const int count = scan.is_dc() && scan.refines ? 0 : scan.component_count;
    for (int place = 0; place < count; ++place)
      tables_[place].build(scan.codes[place], !scan.is_dc());
    if (scan.is_dc()) return read_dc(scan, restart_interval);

    const Coefficients coefficients = coefficients_[scan.components[0]];
    const Grid grid = grid_of(scan, restart_interval);
    if (scan.refines) {
      return read_mcus(scan, grid, coefficients.rows(), [&](ScanReader& reader, int x, int y) {
        return reader.refine_ac(coefficients.block(x, y));
      });
    }
    return read_mcus(scan, grid, coefficients.rows(), [&](ScanReader& reader, int x, int y) {
      return reader.begin_ac(coefficients.block(x, y));
    });
  }

  // To its end, as libjpeg fails where the sum of the differences overflows.
  bool read_dc(const Scan& scan, int restart_interval) {
    const Grid grid = grid_of(scan, restart_interval);
    return read_mcus(scan, grid, grid.down, [&](ScanReader& reader, int mcu_x, int mcu_y) {
      for (int place = 0; place < scan.component_count; ++place) {
        const int index = scan.components[place];
        const bool alone = scan.component_count == 1;
        const int across = alone ? 1 : frame_.components[index].x.blocks_per_mcu;
        const int down = alone ? 1 : frame_.components[index].y.blocks_per_mcu;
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

  // In MCUs, which are single blocks in a scan of one component.
  struct Grid {
    int across, down, interval;
  };

  Grid grid_of(const Scan& scan, int restart_interval) const {
    const Component& first = frame_.components[scan.components[0]];
    const bool alone = scan.component_count == 1;
    const int across = alone ? ceil_div(first.x.samples, 8) : frame_.mcus_across;
    const int down = alone ? ceil_div(first.y.samples, 8) : frame_.mcus_down;
    return {across, down, restart_interval ? restart_interval : across * down};
  }

  // Beyond `rows` it checks only the markers: nothing else there can make libjpeg fail.
  template <class ReadMcu>
  bool read_mcus(const Scan& scan, Grid grid, int rows, ReadMcu read_mcu) {
    for (int first = 0, ordinal = 0;; first += grid.interval, ++ordinal) {
      uint8_t* end = task_.stream;
      const uint8_t marker = unstuff_to_marker(at_, task_.file + frame_.file_size, end);
      if (!marker) return false;
      const uint32_t end_bit = 8 * (end - task_.stream);
      ScanReader reader(scan, tables_, task_.stream);
      int x = first % grid.across, y = first / grid.across;
      for (int left = grid.interval; left > 0 && y < rows; --left) {
        if (!read_mcu(reader, x, y) || reader.position() > end_bit) return false;
        if (++x == grid.across) x = 0, ++y;
      }
      if (first + grid.interval >= grid.across * grid.down) return !is_restart(marker);
      if (marker != 0xD0 + ordinal % 8) return false;
    }
  }

  const Task& task_;
  const Frame& frame_;
  const Coefficients* coefficients_;
  const uint8_t* at_ = nullptr;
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

TD_VECTORISED bool fill_planes(const Task& task, const Coefficients* coefficients) {
  const Frame& frame = task.frame;
  for (int index = 0; index < frame.component_count; ++index) coefficients[index].clear();
  if (!Decoder(task, coefficients).read_scans()) return false;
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
    task.stream = arena.take<uint8_t>(frame.file_size - frame.scan_start + kStreamPadding);
    place_planes(task, arena);
    for (int index = 0; index < frame.component_count; ++index) {
      coefficients[index] = {frame.components[index], task.planes[index].blocks, arena};
    }
  });
  if (!fill_planes(task, coefficients)) return false;
  convert_rows(task, rows);
  return true;
}

}  // namespace torchdali::jpeg
