#include "io/local_stores.h"

#include <cstring>
#include <optional>

#include "io/open_file.h"

namespace torchdali {
namespace {

constexpr Contents kUnstaged{ReadStatus::kUnstaged};
constexpr Contents kNotRegular{ReadStatus::kDamaged};
constexpr Contents kCutOff{ReadStatus::kDamaged, ENODATA};

Contents failure(int number) { return {status_of_errno(number), number}; }

// Nothing if it does not lie within `total` bytes.
std::optional<Range> resolved(Range range, size_t total) {
  if (range.size == ReadRequest::kToTheEnd) range.size = total - range.offset;
  return fits(range.offset, range.size, total) ? std::optional(range) : std::nullopt;
}

// `slot` is that of an earlier attempt, which is used again if it has the right size.
Contents read_file(const ReadRequest& request, Staging& staging, std::span<uint8_t>& slot) {
  const OpenFile file(request.path);
  if (!file.is_open()) return errno == ENXIO ? kNotRegular : failure(errno);  // ENXIO: a socket.
  struct stat status;
  if (!file.look_up(status)) return failure(errno);
  if (S_ISDIR(status.st_mode)) return failure(EISDIR);
  if (!S_ISREG(status.st_mode)) return kNotRegular;  // Reading it might never end.
  const std::optional<Range> range = resolved(request.range, status.st_size);
  if (!range) return kCutOff;
  if (std::ssize(slot) != range->size) slot = staging.reserve(range->size, request.spare);
  if (slot.empty()) return kUnstaged;
  if (file.read_exactly(slot.data(), slot.size(), range->offset)) return {.bytes = slot};
  if (errno != 0) return failure(errno);
  // It is being rewritten, or its file system misstates sizes.
  return request.range.size == ReadRequest::kToTheEnd ? kUnstaged : kCutOff;
}

}  // namespace

void PooledStore::read(std::vector<ReadRequest> requests, Staging& staging, Arrived arrived,
                       Done done) {
  const int count = requests.size();
  threads_->submit(
      count,
      [this, &staging, requests = std::move(requests), arrived = std::move(arrived)](int item) {
        arrived(requests[item], read_one(requests[item], staging));
      },
      std::move(done));
}

Contents FileStore::read_one(const ReadRequest& request, Staging& staging) const {
  using namespace std::chrono_literals;
  std::span<uint8_t> slot;
  const Contents first = read_file(request, staging, slot);
  if (!is_error(first.status)) return first;
  // A network file system may fail just once, and other threads give their descriptors back.
  if (first.status == ReadStatus::kResource || first.status == ReadStatus::kTransient) {
    std::this_thread::sleep_for(5ms);
  }
  return read_file(request, staging, slot);
}

Contents MemoryStore::read_one(const ReadRequest& request, Staging& staging) const {
  const std::optional<Range> range = resolved(request.range, request.memory.size());
  if (!range) return kCutOff;
  const Bytes bytes = request.memory.subspan(range->offset, range->size);
  if (!request.spare && staging.holds(bytes)) return {.bytes = bytes};
  const std::span<uint8_t> slot = staging.reserve(bytes.size(), request.spare);
  if (slot.empty()) return kUnstaged;
  std::memcpy(slot.data(), bytes.data(), bytes.size());
  return {.bytes = slot};
}

}  // namespace torchdali
