#include "codecs/jpeg/progressive/scans.h"

#include <algorithm>
#include <climits>

#include "codecs/jpeg/progressive/progression.h"
#include "codecs/jpeg/unstuff.h"
#include "codecs/jpeg/unstuff_cpu.h"

namespace torchdali::jpeg {
namespace {

void set_grid(const Frame& frame, int restart_interval, Scan& scan) {
  const Component& first = frame.components[scan.components[0]];
  const bool alone = scan.component_count == 1;
  scan.across = alone ? ceil_div(first.x.samples, 8) : frame.mcus_across;
  scan.down = alone ? ceil_div(first.y.samples, 8) : frame.mcus_down;
  scan.interval_mcus = restart_interval ? restart_interval : scan.across * scan.down;
}

// libjpeg fails where the sum of a component's DC differences overflows. That takes a huge image.
bool may_overflow(const Frame& frame, const Scan& scan) {
  for (int place = 0; scan.is_dc() && !scan.refines && place < scan.component_count; ++place) {
    const int64_t mcus = std::min(scan.interval_mcus, scan.across * scan.down);
    const int64_t blocks = mcus * slots_of(frame, scan, place);
    if (blocks << std::ranges::max(scan.codes[place].symbols) > INT_MAX) return true;
  }
  return false;
}

int needed_rows(const Task& task, const Scan& scan) {
  if (may_overflow(task.frame, scan)) return scan.down;
  if (scan.component_count > 1) return task.end_mcu / scan.across;
  const Rect blocks = task.planes[scan.components[0]].blocks;
  return blocks.y + blocks.height;
}

// Leaves `at` behind the marker that ends the scan.
bool read_intervals(const Scan& scan, const uint8_t*& at, const uint8_t* end, uint8_t* stream,
                    std::vector<uint32_t>& bounds) {
  const int last = (scan.across * scan.down - 1) / scan.interval_mcus;
  for (int ordinal = 0;; ++ordinal) {
    uint8_t* out = stream + bounds.back();
    const uint8_t marker = unstuff_to_marker(at, end, out);
    bounds.push_back(out - stream);
    if (ordinal == last) return marker && !is_restart(marker);
    if (marker != 0xD0 + ordinal % 8) return false;
  }
}

}  // namespace

bool read_scans(const Task& task, uint8_t* stream, Scans& scans) {
  constexpr uint8_t kEndOfImage = 0xD9;
  constexpr size_t kUsualScans = 12;
  const Bytes file(task.file, task.frame.file_size);
  scans.list.reserve(kUsualScans);
  scans.bounds.reserve(kUsualScans + 1);
  scans.bounds.push_back(0);
  Segments segments;
  Progression progression(task.frame.component_count);
  const uint8_t* at = nullptr;
  for (size_t start = read_to_first_scan(file, segments); start;
       start = read_to_next_scan(file, at - 2 - task.file, segments)) {
    Scan& scan = scans.list.emplace_back();
    if (!progression.add(segments, scan)) return false;
    set_grid(task.frame, segments.restart_interval, scan);
    scan.first_interval = scans.bounds.size() - 1;
    scan.needed_rows = needed_rows(task, scan);
    at = task.file + start;
    if (!read_intervals(scan, at, task.file + file.size(), stream, scans.bounds)) return false;
    if (progression.is_complete()) {
      std::fill_n(stream + scans.bounds.back(), kStreamPadding, 0);
      return at[-1] == kEndOfImage;
    }
  }
  return false;
}

bool screen_progressive(Bytes file, const Frame& frame) {
  Task task;
  cover_region(frame, {0, 0, frame.width, frame.height}, task);
  task.file = file.data();
  Scans scans;
  const auto stream = std::make_unique_for_overwrite<uint8_t[]>(stream_room(frame));
  return read_scans(task, stream.get(), scans) &&
         std::ranges::none_of(scans.list, [&](auto& scan) { return may_overflow(frame, scan); });
}

}  // namespace torchdali::jpeg
