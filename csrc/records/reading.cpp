#include "records/reading.h"

#include <algorithm>
#include <system_error>

#include "io/staging.h"
#include "records/index.h"
#include "records/recordio.h"
#include "records/tar.h"
#include "records/tfrecord.h"

namespace torchdali::records {
namespace {

template <class Work>
Failure attempt(Work work) {
  try {
    work();
    return {};
  } catch (const Damage& damage) {
    return {damage.what()};
  } catch (const std::system_error& error) {
    return {error.what(), error.code().value()};
  }
}

void read_into(std::span<uint8_t> to, const OpenFile& file, int64_t offset) {
  if (file.read_exactly(to.data(), to.size(), offset)) return;
  if (errno != 0) throw std::system_error(errno, std::generic_category());
  throw Damage("the file is cut off; it ends at offset " + std::to_string(file.size()));
}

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
        slots_[at] = request.memory.subspan(used, header_ + request.extents[at].size);
        used += Staging::slot_size(slots_[at].size());
      }
    }
  }

  Failure read_row(size_t row) {
    size_t part = 0;
    Failure failure = attempt([&] {
      const auto file = files_.open(request_.files[row]);
      for (; part < parts_; ++part) read_part(*file, row, part);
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
  void read_part(const OpenFile& file, size_t row, size_t part) {
    const int64_t offset = request_.extents[row * parts_ + part].offset - header_;
    const std::span<uint8_t> slot = slots_[row * parts_ + part];
    if (offset < 0) return put(part, row, {});
    read_into(slot, file, offset);
    if (request_.format == RecordFormat::kWebdataset) {
      put(part, row, {ListType::kString, 1, unwrap_member(slot), {}});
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

}  // namespace

Failure walk_file(RecordFormat format, FileSet& files, size_t file, size_t most, Listing& listing) {
  const auto walk = format == RecordFormat::kWebdataset ? walk_tar
                    : format == RecordFormat::kRecordio ? walk_recordio
                                                        : walk_tfrecord;
  return attempt([&] { walk(Window(*files.open(file)).archive(), most, listing); });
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
