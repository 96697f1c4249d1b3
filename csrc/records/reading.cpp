#include "records/reading.h"

#include <algorithm>

#include "io/staging.h"
#include "records/index.h"
#include "records/recordio.h"
#include "records/tar.h"
#include "records/tfrecord.h"

namespace torchdali::records {
namespace {

// Reads a little ahead, as the next header is often close.
class Window {
 public:
  explicit Window(const OpenFile& file) : file_(file), file_size_(file.size()) {}

  Archive archive() {
    return {file_size_, [this](Extent wanted) { return read(wanted); }};
  }

 private:
  Bytes read(Extent wanted) {
    constexpr int64_t kAhead = 4096;
    if (wanted.offset < start_ || wanted.offset + wanted.size > start_ + std::ssize(held_)) {
      start_ = wanted.offset;
      held_.resize(std::min(std::max(wanted.size, kAhead), file_size_ - start_));
      read_into(held_, file_, start_);
    }
    return slice(held_, wanted.offset - start_, wanted.size);
  }

  const OpenFile& file_;
  int64_t file_size_, start_ = 0;
  std::vector<uint8_t> held_;
};

class BatchReader {
 public:
  BatchReader(const BatchRequest& request, FileSet& files)
      : request_(request),
        files_(files),
        rows_(request.files.size()),
        parts_(request.extents.size() / rows_),
        header_(request.format == RecordFormat::kWebdataset ? kTarBlock : 0),
        slots_(request.extents.size()),
        numbers_(request.fields.size()) {
    size_t used = 0;
    for (size_t part = 0; part < parts_; ++part) {
      for (size_t at = part; at < slots_.size(); at += parts_) {
        const auto [offset, size] = request.extents[at];
        if (request.files[at / parts_] != kInMemory) {
          slots_[at] = request.memory.subspan(used, header_ + size);
          used += Staging::slot_size(slots_[at].size());
        } else if (offset >= header_) {
          slots_[at] = request.memory.subspan(offset - header_, header_ + size);
        }
      }
    }
  }

  Failure read_row(size_t row) {
    size_t part = 0;
    Failure failure = attempt([&] {
      const int64_t number = request_.files[row];
      const auto file = number == kInMemory ? nullptr : files_.numbered(number);
      for (; part < parts_; ++part) read_part(file.get(), row, part);
    });
    failure.row = row, failure.part = part;
    return failure;
  }

  std::vector<std::vector<uint8_t>> joined_numbers() const {
    std::vector<std::vector<uint8_t>> joined(numbers_.size() / rows_);
    for (size_t at = 0; at < numbers_.size(); ++at) {
      std::vector<uint8_t>& output = joined[at / rows_];
      output.insert(output.end(), numbers_[at].begin(), numbers_[at].end());
    }
    return joined;
  }

 private:
  void read_part(const OpenFile* file, size_t row, size_t part) {
    const int64_t offset = request_.extents[row * parts_ + part].offset - header_;
    const std::span<uint8_t> slot = slots_[row * parts_ + part];
    if (offset < 0) return put(part, row, {});
    if (file) read_into(slot, *file, offset);
    if (request_.format == RecordFormat::kWebdataset) {
      check_member(slot, slot.size() - kTarBlock);
      put(part, row, {ListType::kString, 1, slot.subspan(kTarBlock), {}});
    } else if (request_.format == RecordFormat::kRecordio) {
      const auto [payload, labels] = unwrap_recordio(slot);
      put(0, row, {ListType::kString, 1, payload, {}});
      put(1, row, {ListType::kFloat32, std::ssize(labels) / 4, {}, {labels.begin(), labels.end()}});
    } else {
      std::vector<Feature> features = parse_example(unwrap_tfrecord(slot), request_.names);
      for (size_t k = 0; k < features.size(); ++k) put(k, row, std::move(features[k]));
    }
  }

  void put(size_t output, size_t row, Feature feature) {
    const Bytes bytes = feature.bytes;
    request_.fields[output * rows_ + row] = {
        bytes.empty() ? 0 : bytes.data() - request_.memory.data(), std::ssize(bytes),
        int64_t(feature.type), feature.count};
    numbers_[output * rows_ + row] = std::move(feature.numbers);
  }

  const BatchRequest& request_;
  FileSet& files_;
  const size_t rows_, parts_;
  const int64_t header_;  // Read with each part, to check that the part is what the index says.
  std::vector<std::span<uint8_t>> slots_;
  std::vector<std::vector<uint8_t>> numbers_;
};

auto walker_of(RecordFormat format) {
  return format == RecordFormat::kWebdataset ? walk_tar
         : format == RecordFormat::kRecordio ? walk_recordio
                                             : walk_tfrecord;
}

}  // namespace

Failure walk_file(RecordFormat format, FileSet& files, size_t file, size_t most, Listing& listing) {
  return attempt(
      [&] { walker_of(format)(Window(*files.numbered(file)).archive(), most, listing); });
}

Failure walk_window(RecordFormat format, Bytes window, int64_t file_size, size_t most,
                    Listing& listing) {
  const auto read = [window, start = listing.place](Extent wanted) {
    if (!fits(wanted.offset - start, wanted.size, window.size())) throw OutOfWindow();
    return window.subspan(wanted.offset - start, wanted.size);
  };
  try {
    return attempt([&] { walker_of(format)({file_size, read}, most, listing); });
  } catch (const OutOfWindow&) {
    return {};
  }
}

Failure read_index(RecordFormat format, Bytes index, Listing& listing) {
  return attempt([&] { parse_index(format, index, listing); });
}

size_t memory_needed(std::span<const Extent> extents) {
  // The decoder may read a slot's size from where a payload starts, and so past the last slot.
  size_t needed = Staging::slot_size(0);
  for (const Extent& extent : extents) needed += Staging::slot_size(kTarBlock + extent.size);
  return needed;
}

Failure read_batch(const BatchRequest& request, FileSet& files, const ForEach& for_each,
                   std::vector<std::vector<uint8_t>>& numbers) {
  BatchReader reader(request, files);
  std::vector<Failure> failures(request.files.size());
  for_each(failures.size(), [&](int row) { failures[row] = reader.read_row(row); });
  for (const Failure& failure : failures) {
    if (!failure.problem.empty()) return failure;
  }
  numbers = reader.joined_numbers();
  return {};
}

}  // namespace torchdali::records
