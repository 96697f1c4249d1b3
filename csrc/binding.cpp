// The library's torch operators; the only file that includes torch. torchdali/_engine is their only
// caller. An engine is passed as an integer handle, and arrays as contiguous tensors.
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <functional>
#include <future>
#include <stdexcept>

#include "array/tasks_gpu.h"
#include "codecs/jpeg/screen.h"
#include "engine/blocking_pool.h"
#include "engine/device_gpu.h"
#include "engine/engine.h"
#include "io/boxes.h"
#include "records/crc32c.h"
#include "records/reading.h"

namespace torchdali {
namespace {

using std::chrono::milliseconds;
using torch::stable::Tensor;

void expect(bool condition, const char* otherwise) {
  if (!condition) throw std::logic_error(std::string("torchdali bug: ") + otherwise);
}

template <class T>
std::span<T> span_of(const Tensor& tensor) {
  const size_t bytes = tensor.numel() * tensor.element_size();
  expect(tensor.is_contiguous() && bytes % sizeof(T) == 0, "an array has the wrong layout");
  return {static_cast<T*>(tensor.data_ptr()), bytes / sizeof(T)};
}

Engine& engine_at(int64_t handle) { return *reinterpret_cast<Engine*>(handle); }

std::string schema_hash() { return kSchemaHash; }

bool has_cuda() { return kHasCuda; }

std::string check_device([[maybe_unused]] int64_t device) {
  if constexpr (kHasCuda) {
    // On a thread of its own, so that the caller's current device stays.
    return std::async(std::launch::async, device_problem, device).get();
  }
  throw std::logic_error("torchdali bug: this build has no CUDA");
}

bool pin([[maybe_unused]] int64_t device, [[maybe_unused]] Tensor memory) {
  if constexpr (kHasCuda) {
    return std::async(std::launch::async, pin_memory, device, span_of<uint8_t>(memory)).get();
  }
  return false;
}

void unpin([[maybe_unused]] int64_t device, [[maybe_unused]] int64_t address) {
  if constexpr (kHasCuda) {
    std::async(std::launch::async, unpin_memory, device, reinterpret_cast<void*>(address)).get();
  }
}

void adopt_thread([[maybe_unused]] int64_t device) {
  if constexpr (kHasCuda) enter_device(device);
}

int64_t create_engine(int64_t threads, int64_t device, int64_t lanes, bool decode_like_gpu) {
  return reinterpret_cast<int64_t>(new Engine(threads, device, lanes, decode_like_gpu));
}

// Returns false, and leaves the engine in being, if one of its threads is stuck.
bool destroy_engine(int64_t engine, int64_t patience) {
  if (!engine_at(engine).cancel(milliseconds(patience))) return false;
  delete &engine_at(engine);
  return true;
}

struct Extent {
  int64_t address, size, width;
};

// `paths` ends each path with a zero byte. There is an extent for each empty path.
std::vector<Origin> origins_of(std::span<const char> paths, std::span<const Extent> extents) {
  std::vector<Origin> origins;
  for (size_t at = 0; at < paths.size(); at += std::strlen(&paths[at]) + 1) {
    Origin& origin = origins.emplace_back(Origin{&paths[at], {}});
    if (*origin.path) continue;
    expect(!extents.empty(), "a source has neither a path nor an extent");
    origin.memory = {reinterpret_cast<const uint8_t*>(extents[0].address), size_t(extents[0].size)};
    origin.width = extents[0].width;
    extents = extents.subspan(1);
  }
  return origins;
}

// `sizes` has room for each source, and then for each row. `cache` may be zero.
int64_t submit(int64_t engine, Tensor paths, Tensor extents, Tensor rows, Tensor nodes,
               Tensor tables, int64_t pass_order, int64_t seed, int64_t first_position,
               int64_t max_pixels, int64_t cache, Tensor staging, Tensor sizes) {
  expect(uint64_t(pass_order) < kCount<PassOrder>, "there is no such pass order");
  Request request{
      origins_of(span_of<const char>(paths), span_of<const Extent>(extents)),
      uint64_t(max_pixels),
      {span_of<const Row>(rows), span_of<const std::byte>(nodes), span_of<const uint8_t>(tables),
       PassOrder(pass_order), uint64_t(seed), uint64_t(first_position)},
      {},
      {},
      reinterpret_cast<FileCache*>(cache)};
  const std::span<Size> room = span_of<Size>(sizes);
  expect(room.size() == request.origins.size() + request.programs.rows.size(), "sizes lack room");
  request.source_sizes = room.first(request.origins.size());
  request.output_sizes = room.last(request.programs.rows.size());
  return engine_at(engine).submit(std::move(request), span_of<uint8_t>(staging));
}

void read_again(int64_t engine, int64_t ticket, Tensor staging) {
  engine_at(engine).read_again(ticket, span_of<uint8_t>(staging));
}

std::vector<int64_t> sources_for_pillow(int64_t engine, int64_t ticket) {
  return engine_at(engine).sources_for_pillow(ticket);
}

void supply(int64_t engine, int64_t ticket, int64_t source, Tensor pixels) {
  const Pixel* given = pixels.numel() ? span_of<const Pixel>(pixels).data() : nullptr;
  engine_at(engine).supply(ticket, source, given, pixels.size(1), pixels.size(0));
}

void resume(int64_t engine, int64_t ticket) { engine_at(engine).resume(ticket); }

// The CPU back end ignores the last four arguments.
void start(int64_t engine, int64_t ticket, Tensor destinations, Tensor scratch, Tensor pinned,
           int64_t stream, int64_t allocation_stream) {
  engine_at(engine).start(
      ticket, span_of<const Destination>(destinations),
      {reinterpret_cast<void*>(stream), reinterpret_cast<void*>(allocation_stream),
       span_of<uint8_t>(scratch), span_of<uint8_t>(pinned)});
}

std::string discard(int64_t engine, int64_t ticket) { return engine_at(engine).discard(ticket); }

// The fields of the events, end to end.
std::vector<int64_t> poll(int64_t engine, int64_t patience) {
  std::vector<int64_t> fields;
  for (const Event& event : engine_at(engine).poll(milliseconds(patience))) {
    fields.insert(fields.end(), {event.ticket, int64_t(event.kind), event.staging_bytes,
                                 event.largest_source_pixels, event.output_pixels, event.failed_row,
                                 int64_t(event.needs.least_scratch),
                                 int64_t(event.needs.full_scratch), int64_t(event.needs.pinned)});
  }
  return fields;
}

BlockingPool& crew_at(int64_t handle) { return *reinterpret_cast<BlockingPool*>(handle); }

int64_t create_crew(int64_t threads) {
  return reinterpret_cast<int64_t>(new BlockingPool(threads));
}

void destroy_crew(int64_t crew) { delete &crew_at(crew); }

// Each ends in a zero byte.
std::vector<const char*> strings_in(const Tensor& packed) {
  std::vector<const char*> strings;
  const std::span<const char> text = span_of<const char>(packed);
  for (size_t at = 0; at < text.size(); at += std::strlen(&text[at]) + 1)
    strings.push_back(&text[at]);
  return strings;
}

int64_t read_files(int64_t crew, Tensor paths, Tensor memory, Tensor slots) {
  const std::vector<const char*> names = strings_in(paths);
  expect(names.size() == span_of<Range>(slots).size(), "a file lacks its slot");
  return crew_at(crew).read(names, span_of<uint8_t>(memory), span_of<Range>(slots));
}

// Without a crew, the calling thread reads.
void read_heads(int64_t crew, Tensor paths, Tensor heads, Tensor stamps) {
  const std::vector<const char*> names = strings_in(paths);
  const std::span<uint8_t> bytes = span_of<uint8_t>(heads);
  const std::span<Stamp> found = span_of<Stamp>(stamps);
  const size_t size = heads.size(1);
  expect(names.size() == found.size(), "a file lacks its stamp");
  const auto read = [&](int file) {
    found[file] = read_head(names[file], bytes.subspan(file * size, size));
  };
  if (crew) return crew_at(crew).each(names.size(), read);
  for (size_t file = 0; file < names.size(); ++file) read(file);
}

// There is a row for each file. Returns one that could not be read, or -1.
int64_t read_boxes(int64_t crew, Tensor paths, Tensor rows) {
  const std::vector<const char*> names = strings_in(paths);
  const std::span<const int64_t> fields = span_of<const int64_t>(rows);
  const size_t width = rows.size(1);
  expect(names.size() * width == fields.size(), "a file lacks its box");
  std::vector<Box> boxes;
  std::vector<std::pair<int, int>> pieces;
  for (size_t file = 0; file < names.size(); ++file) {
    const Box& box = boxes.emplace_back(fields.subspan(file * width, width));
    for (int piece = 0; piece < box.piece_count(); ++piece) pieces.emplace_back(file, piece);
  }
  std::atomic<int> failed = -1;
  crew_at(crew).each(pieces.size(), [&](int index) {
    const auto [file, piece] = pieces[index];
    if (!boxes[file].read_piece(names[file], piece)) failed = file;
  });
  return failed;
}

void peek_images(int64_t crew, Tensor memory, Tensor slots, int64_t max_pixels, Tensor headers) {
  crew_at(crew).peek(span_of<const uint8_t>(memory), span_of<const Range>(slots), max_pixels,
                     span_of<Header>(headers));
}

// Runs a row of nodes on each width and height. Each row of results gets the width and height after
// them, and then the numbers that they leave.
void evaluate(Tensor sizes, Tensor nodes, Tensor results) {
  const std::span<const Size> inputs = span_of<const Size>(sizes);
  const program::Nodes all = span_of<const std::byte>(nodes);
  const std::span<double> room = span_of<double>(results);
  if (inputs.empty()) return;
  expect(all.size() % inputs.size() == 0 && room.size() % inputs.size() == 0, "rows are amiss");
  const size_t length = all.size() / inputs.size(), width = room.size() / inputs.size();
  program::SourceInfo source{};
  program::Lowering lowering({&source, 1}, PassOrder::kNever, 0);
  for (size_t row = 0; row < inputs.size(); ++row) {
    expect(std::max(inputs[row].width, inputs[row].height) <= INT_MAX, "a size is too large");
    source = {int(inputs[row].width), int(inputs[row].height), 1};
    program::Plan plan;
    lowering.run_program(all.subspan(row * length, length), 0, {0, row}, plan);
    expect(width == 2 + lowering.numbers().size(), "the results lack room");
    room[row * width] = lowering.top().width();
    room[row * width + 1] = lowering.top().height();
    std::ranges::copy(lowering.numbers(), &room[row * width] + 2);
  }
}

// With tasks on a GPU, this returns once they are launched.
void run_tasks(int64_t crew, int64_t kind, Tensor tasks, [[maybe_unused]] int64_t most_items,
               [[maybe_unused]] int64_t stream) {
  const size_t size =
      array::with_task_type(array::Kind(kind), [](auto task) { return sizeof task; });
  expect(size_t(tasks.size(1)) == size, "a task has the wrong layout");
  if (!tasks.is_cuda())
    return crew_at(crew).run(array::Kind(kind), tasks.data_ptr(), tasks.size(0));
  if constexpr (kHasCuda) {
    enter_device(tasks.get_device_index());
    array::launch_tasks(array::Kind(kind), tasks.data_ptr(), tasks.size(0), most_items,
                        reinterpret_cast<void*>(stream));
  }
}

Tensor new_bytes(int64_t size) {
  return torch::stable::empty({size}, torch::headeronly::ScalarType::Byte, std::nullopt,
                              torch::stable::Device(torch::headeronly::DeviceType::CPU));
}

template <class Container>
Tensor bytes_of(const Container& items) {
  const auto bytes = std::as_bytes(std::span(items));
  Tensor tensor = new_bytes(bytes.size());
  std::ranges::copy(bytes, span_of<std::byte>(tensor).begin());
  return tensor;
}

FileCache& cache_at(int64_t handle) { return *reinterpret_cast<FileCache*>(handle); }

int64_t create_cache(int64_t budget, bool uses_device) {
  return reinterpret_cast<int64_t>(new FileCache(budget, uses_device));
}

void destroy_cache(int64_t cache) { delete &cache_at(cache); }

// A copy of its contents, if they are on the host. Otherwise their address and size, or zeros.
std::tuple<Tensor, int64_t, int64_t> cached_file(int64_t cache, Tensor path) {
  const auto [contents, note] = cache_at(cache).find(strings_in(path).at(0));
  if (note.empty()) return {bytes_of(contents), 0, 0};
  return {new_bytes(0), reinterpret_cast<int64_t>(contents.data()), contents.size()};
}

// Offsets and sizes, in turn.
std::vector<int64_t> admit_to_cache(int64_t engine, int64_t ticket) {
  std::vector<int64_t> fields;
  for (const Range run : engine_at(engine).admit_to_cache(ticket)) {
    fields.insert(fields.end(), {run.offset, run.size});
  }
  return fields;
}

void place_in_cache(int64_t engine, int64_t ticket, Tensor copies) {
  engine_at(engine).place_in_cache(ticket, span_of<const uint8_t>(copies));
}

void forget_file(int64_t cache, Tensor path) { cache_at(cache).forget(strings_in(path).at(0)); }

std::tuple<int64_t, int64_t, bool> cache_use(int64_t cache) {
  const FileCache::Use use = cache_at(cache).use();
  return {use.files, use.bytes, use.was_full};
}

FileSet& files_at(int64_t handle) { return *reinterpret_cast<FileSet*>(handle); }

int64_t create_file_set(Tensor paths) {
  return reinterpret_cast<int64_t>(new FileSet(strings_in(paths)));
}

void destroy_file_set(int64_t files) { delete &files_at(files); }

// Arrays as bytes; then a problem or the empty string, errno, and the place.
using Outcome = std::tuple<std::vector<Tensor>, std::string, int64_t, int64_t>;

Outcome outcome_of(const records::Listing& listing, const records::Failure& failure) {
  return {{bytes_of(listing.extents), bytes_of(listing.members), bytes_of(listing.names),
           bytes_of(listing.extensions)},
          failure.problem,
          failure.error_number,
          listing.place};
}

Outcome walk_records(int64_t format, int64_t files, int64_t file, int64_t offset, int64_t most) {
  records::Listing listing;
  listing.place = offset;
  return outcome_of(listing,
                    walk_file(records::Format(format), files_at(files), file, most, listing));
}

Outcome parse_record_index(int64_t format, Tensor index) {
  records::Listing listing;
  return outcome_of(listing,
                    read_index(records::Format(format), span_of<const uint8_t>(index), listing));
}

int64_t memory_for_records(Tensor extents) {
  return memory_needed(span_of<const records::Extent>(extents));
}

// The place of a failure is that of its extent.
Outcome read_records(int64_t crew, int64_t format, int64_t files, Tensor file_numbers,
                     Tensor extents, Tensor features, Tensor memory, Tensor fields) {
  const std::vector<const char*> strings = strings_in(features);
  const std::vector<std::string_view> names(strings.begin(), strings.end());
  const records::BatchRequest request{records::Format(format),
                                      span_of<const int64_t>(file_numbers),
                                      span_of<const records::Extent>(extents),
                                      names,
                                      span_of<uint8_t>(memory),
                                      span_of<records::Field>(fields)};
  expect(request.memory.size() >= memory_needed(request.extents), "the records lack room");
  std::vector<std::vector<uint8_t>> numbers;
  const records::Failure failure = read_batch(
      request, files_at(files), std::bind_front(&BlockingPool::each, &crew_at(crew)), numbers);
  std::vector<Tensor> arrays;
  for (const std::vector<uint8_t>& output : numbers) arrays.push_back(bytes_of(output));
  return {arrays, failure.problem, failure.error_number,
          failure.row * extents.size(1) + failure.part};
}

void gather_bytes(Tensor memory, Tensor extents, Tensor joined) {
  std::span<uint8_t> room = span_of<uint8_t>(joined);
  const Bytes from = span_of<const uint8_t>(memory);
  for (const auto [offset, size] : span_of<const Range>(extents)) {
    expect(size_t(size) <= room.size(), "the pieces lack room");
    std::ranges::copy(records::slice(from, offset, size), room.begin());
    room = room.subspan(size);
  }
}

int64_t crc32c(Tensor data, bool portable) {
  return (portable ? records::portable_crc32c : records::crc32c)(span_of<const uint8_t>(data));
}

}  // namespace

// Workers call this for every sample, and a torch operator would cost more than the work. Returns
// zero, or 16 bits each of the width, the height and the channel count, from the lowest.
extern "C" __attribute__((visibility("default"))) uint64_t
torchdali_screen_jpeg(const uint8_t* file, size_t size) {
  jpeg::Frame frame;
  jpeg::Tables tables;
  if (!jpeg::screen({file, size}, frame, tables)) return 0;
  return frame.width | uint64_t(frame.height) << 16 | uint64_t(frame.component_count) << 32;
}

STABLE_TORCH_LIBRARY(torchdali, library) {
  library.def("schema_hash() -> str");
  library.def("has_cuda() -> bool");
  library.def("check_device(int device) -> str");
  library.def("pin(int device, Tensor memory) -> bool");
  library.def("unpin(int device, int address) -> ()");
  library.def("adopt_thread(int device) -> ()");
  library.def("create_engine(int threads, int device, int lanes, bool decode_like_gpu) -> int");
  library.def("destroy_engine(int engine, int patience) -> bool");
  library.def(
      "submit(int engine, Tensor paths, Tensor extents, Tensor rows, Tensor nodes, Tensor tables,"
      " int pass_order, int seed, int first_position, int max_pixels, int cache,"
      " Tensor(a!) staging, Tensor(b!) sizes) -> int");
  library.def("read_again(int engine, int ticket, Tensor(a!) staging) -> ()");
  library.def("sources_for_pillow(int engine, int ticket) -> int[]");
  library.def("supply(int engine, int ticket, int source, Tensor pixels) -> ()");
  library.def("resume(int engine, int ticket) -> ()");
  library.def(
      "start(int engine, int ticket, Tensor destinations, Tensor(a!) scratch, Tensor(b!) pinned,"
      " int stream, int allocation_stream) -> ()");
  library.def("discard(int engine, int ticket) -> str");
  library.def("poll(int engine, int patience) -> int[]");
  library.def("evaluate(Tensor sizes, Tensor nodes, Tensor(a!) results) -> ()");
  library.def("create_crew(int threads) -> int");
  library.def("destroy_crew(int crew) -> ()");
  library.def("read_files(int crew, Tensor paths, Tensor(a!) memory, Tensor(b!) slots) -> int");
  library.def("read_heads(int crew, Tensor paths, Tensor(a!) heads, Tensor(b!) stamps) -> ()");
  library.def("read_boxes(int crew, Tensor paths, Tensor rows) -> int");
  library.def(
      "peek_images(int crew, Tensor memory, Tensor slots, int max_pixels, Tensor(a!) headers) -> "
      "()");
  library.def("run_tasks(int crew, int kind, Tensor tasks, int most_items, int stream) -> ()");
  library.def("create_cache(int budget, bool uses_device) -> int");
  library.def("destroy_cache(int cache) -> ()");
  library.def("cached_file(int cache, Tensor path) -> (Tensor, int, int)");
  library.def("admit_to_cache(int engine, int ticket) -> int[]");
  library.def("place_in_cache(int engine, int ticket, Tensor copies) -> ()");
  library.def("forget_file(int cache, Tensor path) -> ()");
  library.def("cache_use(int cache) -> (int, int, bool)");
  library.def("create_file_set(Tensor paths) -> int");
  library.def("destroy_file_set(int files) -> ()");
  library.def(
      "walk_records(int format, int files, int file, int offset, int most)"
      " -> (Tensor[], str, int, int)");
  library.def("parse_record_index(int format, Tensor index) -> (Tensor[], str, int, int)");
  library.def("memory_for_records(Tensor extents) -> int");
  library.def(
      "read_records(int crew, int format, int files, Tensor file_numbers, Tensor extents,"
      " Tensor features, Tensor(a!) memory, Tensor(b!) fields) -> (Tensor[], str, int, int)");
  library.def("gather_bytes(Tensor memory, Tensor extents, Tensor(a!) joined) -> ()");
  library.def("crc32c(Tensor data, bool portable) -> int");
}

STABLE_TORCH_LIBRARY_IMPL(torchdali, CompositeExplicitAutograd, library) {
  library.impl("schema_hash", TORCH_BOX(&schema_hash));
  library.impl("has_cuda", TORCH_BOX(&has_cuda));
  library.impl("check_device", TORCH_BOX(&check_device));
  library.impl("pin", TORCH_BOX(&pin));
  library.impl("unpin", TORCH_BOX(&unpin));
  library.impl("adopt_thread", TORCH_BOX(&adopt_thread));
  library.impl("create_engine", TORCH_BOX(&create_engine));
  library.impl("destroy_engine", TORCH_BOX(&destroy_engine));
  library.impl("submit", TORCH_BOX(&submit));
  library.impl("read_again", TORCH_BOX(&read_again));
  library.impl("sources_for_pillow", TORCH_BOX(&sources_for_pillow));
  library.impl("supply", TORCH_BOX(&supply));
  library.impl("resume", TORCH_BOX(&resume));
  library.impl("start", TORCH_BOX(&start));
  library.impl("discard", TORCH_BOX(&discard));
  library.impl("poll", TORCH_BOX(&poll));
  library.impl("evaluate", TORCH_BOX(&evaluate));
  library.impl("create_crew", TORCH_BOX(&create_crew));
  library.impl("destroy_crew", TORCH_BOX(&destroy_crew));
  library.impl("read_files", TORCH_BOX(&read_files));
  library.impl("read_heads", TORCH_BOX(&read_heads));
  library.impl("read_boxes", TORCH_BOX(&read_boxes));
  library.impl("peek_images", TORCH_BOX(&peek_images));
  library.impl("run_tasks", TORCH_BOX(&run_tasks));
  library.impl("create_cache", TORCH_BOX(&create_cache));
  library.impl("destroy_cache", TORCH_BOX(&destroy_cache));
  library.impl("cached_file", TORCH_BOX(&cached_file));
  library.impl("admit_to_cache", TORCH_BOX(&admit_to_cache));
  library.impl("place_in_cache", TORCH_BOX(&place_in_cache));
  library.impl("forget_file", TORCH_BOX(&forget_file));
  library.impl("cache_use", TORCH_BOX(&cache_use));
  library.impl("create_file_set", TORCH_BOX(&create_file_set));
  library.impl("destroy_file_set", TORCH_BOX(&destroy_file_set));
  library.impl("walk_records", TORCH_BOX(&walk_records));
  library.impl("parse_record_index", TORCH_BOX(&parse_record_index));
  library.impl("memory_for_records", TORCH_BOX(&memory_for_records));
  library.impl("read_records", TORCH_BOX(&read_records));
  library.impl("gather_bytes", TORCH_BOX(&gather_bytes));
  library.impl("crc32c", TORCH_BOX(&crc32c));
}

}  // namespace torchdali
