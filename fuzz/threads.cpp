// Stresses the native threads, for ThreadSanitizer. Its arguments are a JPEG file and a count.
#include <algorithm>
#include <array>
#include <fstream>
#include <future>
#include <iterator>
#include <numeric>
#include <random>

#include "engine/blocking_pool.h"
#include "engine/engine.h"
#include "expect.h"

namespace torchdali {
namespace {

using namespace std::chrono_literals;
using Random = std::minstd_rand;

struct Picture {
  const char* path;
  std::vector<uint8_t> file;
  Source parsed;
};

// Calls work(random) on several threads at once.
template <class Work>
void together(Random& random, Work work) {
  std::vector<std::jthread> threads;
  for (int i = 0; i < 3; ++i) threads.emplace_back(work, Random(random()));
}

// Plain variables carry the results, so any hand-over that is not synchronised is reported.
void stress_pool(Random& random) {
  ThreadPool pool("stress", 1 + random() % 5, [] {});
  together(random, [&](Random own) {
    for (int loop = 0; loop < 10; ++loop) {
      const int count = own() % 20, failing = own() % 60;
      std::vector<int> runs(count);
      std::promise<bool> failed;
      std::future<bool> outcome = failed.get_future();
      pool.submit(
          count,
          [&](int item) {
            if (item == failing) throw std::runtime_error("on purpose");
            ++runs[item];
          },
          [failed = std::make_shared<std::promise<bool>>(std::move(failed))](
              std::exception_ptr error) { failed->set_value(bool(error)); });
      expect(outcome.get() == (failing < count), "an error reaches its own loop");
      expect(failing < count || std::ranges::count(runs, 1) == count, "each item runs once");
    }
  });
}

void stress_cancelling(Random& random) {
  std::vector<int> runs(10 * 50);
  ThreadPool pool("stress", 1 + random() % 5, [] {});
  for (int loop = 0; loop < 10; ++loop) {
    pool.submit(
        50, [&, loop](int item) { ++runs[loop * 50 + item], std::this_thread::yield(); },
        [&](std::exception_ptr) { pool.submit(1, [](int) {}, [](std::exception_ptr) {}); });
  }
  std::this_thread::sleep_for(random() % 500 * 1us);
  if (random() % 2) return;  // The destructor then finds work in flight.
  together(random, [&](Random) { expect(pool.cancel(60s), "cancelling ends"); });
  expect(std::ranges::max(runs) <= 1, "no item runs twice");
}

void stress_blocking_pool(Random& random, const Picture& picture) {
  BlockingPool pool(1 + random() % 5);
  together(random, [&](Random own) {
    std::vector<const char*> paths(1 + own() % 12, picture.path);
    paths.push_back("/dev/null/none");
    const size_t room = own() % (2 * paths.size()), slot = Staging::slot_size(picture.file.size());
    std::vector<uint8_t> memory(room * slot);
    std::vector<ReadResult> slots(paths.size());
    std::vector<ImageHeader> headers(paths.size());
    expect(pool.read(paths, memory, slots) == (paths.size() - 1) * slot, "the need is known");
    expect(ReadStatus(slots.back().status) == ReadStatus::kMissing &&
               slots.back().error_number == ENOTDIR,
           "a failed read has its type");
    std::vector<Bytes> files;
    for (const auto& found : slots)
      files.push_back(Bytes(memory).subspan(found.offset, found.size));
    pool.peek(files, UINT64_MAX, headers);
    expect(size_t(std::ranges::count(headers, picture.parsed.width, &ImageHeader::width)) ==
               std::min(room, paths.size() - 1),
           "each file that has room is read");
  });
}

// Ranges of a file and of memory in one call, some of which pass the end.
void stress_stores(Random& random, const Picture& picture) {
  const int64_t size = picture.file.size();
  std::vector<ReadRequest> requests;
  for (int index = 0; index < 12; ++index) {
    const Range range{int64_t(random() % size), int64_t(1 + random() % size)};
    requests.push_back({index, random() % 2 ? picture.path : "", picture.file, range});
  }
  std::vector<uint8_t> memory(requests.size() * Staging::slot_size(size));
  Staging staging(memory);
  std::vector<Contents> found(requests.size());
  std::promise<void> done;
  const std::future<void> finished = done.get_future();
  std::optional<Stores> stores;
  ThreadPool threads("stress", 1 + random() % 5, [] {});
  stores.emplace(&threads).read(
      requests, staging, [&](auto& request, auto& contents) { found[request.index] = contents; },
      [&](std::exception_ptr) { done.set_value(); });
  finished.wait();
  for (const ReadRequest& request : requests) {
    const auto [offset, length] = request.range;
    const Contents& contents = found[request.index];
    expect(offset + length > size
               ? contents.status == ReadStatus::kDamaged
               : std::ranges::equal(contents.bytes, request.memory.subspan(offset, length)),
           "a range gives its bytes, or is cut off");
  }
}

// What Python keeps alive for a job, and its answers to the engine's events.
class Client {
 public:
  Client(Random& random, const Picture& picture, Engine& engine,
         const std::shared_ptr<FileCache>& cache)
      : engine_(engine),
        width_(picture.parsed.width),
        height_(picture.parsed.height),
        rows_(1 + random() % 6),
        sizes_(2 * rows_.size()),
        staging_(random() % 2 ? 0 : 1 << 16),
        tables_(kTableBytes),
        supplied_(width_ * height_),
        output_(3 * supplied_.size() * rows_.size()),
        fails_(random() % 5 == 0) {
    std::iota(tables_.begin(), tables_.end(), 1);
    const Bytes file = picture.file;
    // By name, in memory, missing, and damaged in its scan.
    const Origin kinds[] = {
        {picture.path, {}}, {"", file}, {"/dev/null/none", {}}, {"", file.first(file.size() - 9)}};
    std::vector<Origin> origins;
    for (size_t row = 0; row < rows_.size(); ++row) {
      origins.push_back(kinds[random() % std::size(kinds)]);
      rows_[row] = {int64_t(row), 0, sizeof program_};
      destinations_.push_back({int64_t(&output_[3 * supplied_.size() * row]), 1, 0});
    }
    if (fails_) rows_.back().size = 1;  // It ends within a node.
    const Programs programs{
        rows_, std::as_bytes(std::span(&program_, 1)), tables_, PassOrder::kNever, 0, 0};
    const std::span sizes(sizes_);
    ticket_ = engine.submit({origins, UINT64_MAX, programs, sizes.first(rows_.size()),
                             sizes.last(rows_.size()), random() % 2 ? cache : nullptr},
                            staging_);
  }

  // Returns whether the job has ended.
  bool answer(const Event& event) {
    switch (EventKind(event.kind)) {
      case EventKind::kNeedsStaging:
        staging_.resize(event.staging_bytes);
        engine_.read_again(ticket_, staging_);
        return false;
      case EventKind::kNeedsPillow:
        for (const PillowSource& waiting : engine_.sources_for_pillow(ticket_)) {
          engine_.supply(ticket_, waiting.source, supplied_.data(), width_, height_);
        }
        engine_.resume(ticket_);
        return false;
      case EventKind::kPlanned:
        expect(sizes_.back().width == width_, "the sizes are known");
        engine_.start(ticket_, destinations_, std::array{Bytes(output_)}, {});
        return false;
      case EventKind::kFailed:
        expect(fails_ && !engine_.discard(ticket_).empty(), "only a bad job fails");
        return true;
      default:
        expect(!fails_ && std::ranges::max(output_) > 0, "the output is written");
        return true;
    }
  }

 private:
  Engine& engine_;
  const int width_, height_;
  const struct {
    op::Header header{uint16_t(op::Code::kConvert), 0, 0};
    op::Convert node{0, 1, false};
  } program_{};
  std::vector<Row> rows_;
  std::vector<Size> sizes_;
  std::vector<uint8_t> staging_, tables_;
  std::vector<Pixel> supplied_;
  std::vector<uint8_t> output_;
  std::vector<Destination> destinations_;
  const bool fails_;
  int64_t ticket_;
};

void stress_engine(Random& random, const Picture& picture) {
  std::map<int64_t, Client> clients;
  const auto cache = std::make_shared<FileCache>(1 + random() % (4 * picture.file.size()), false);
  Engine engine(1 + random() % 5, -1, 0, random() % 2);
  for (int ticket = 0; ticket < 6; ++ticket)
    clients.try_emplace(ticket, random, picture, engine, cache);
  for (int polls = random() % 2 ? 1000 : random() % 8; polls > 0 && !clients.empty(); --polls) {
    const std::vector<Event> events = engine.poll(60s);
    expect(!events.empty(), "jobs move on");
    if (random() % 4 == 0) cache->forget(picture.path);
    for (const Event& event : events) {
      if (clients.at(event.ticket).answer(event)) clients.erase(event.ticket);
    }
  }
  if (random() % 2) return;  // The destructor then finds jobs in flight.
  expect(engine.cancel(60s), "cancelling ends");
  clients.clear();  // The threads have let go of this memory.
}

}  // namespace
}  // namespace torchdali

int main(int count, char** arguments) {
  using namespace torchdali;
  expect(count == 3, "the arguments are a JPEG file and a number of rounds");
  std::ifstream stream(arguments[1], std::ios::binary);
  Picture picture{arguments[1], {std::istreambuf_iterator<char>(stream), {}}, {}};
  picture.parsed.open({.bytes = picture.file}, UINT64_MAX);
  expect(picture.parsed.is_ready(), "the file is a JPEG that the decoder takes");

  Random random;
  for (int round = std::atoi(arguments[2]); round > 0; --round) {
    stress_pool(random);
    stress_cancelling(random);
    stress_blocking_pool(random, picture);
    stress_stores(random, picture);
    stress_engine(random, picture);
  }
  std::printf("%s rounds ended without a fault\n", arguments[2]);
}
