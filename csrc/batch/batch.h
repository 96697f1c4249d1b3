// One batch on its way from files to a tensor: read, planned, and then run by a back end.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "image/steps.h"
#include "io/staging.h"
#include "io/thread_pool.h"
#include "jpeg/frame.h"

namespace torchdali {

// A file by name or, if the name is empty, in memory.
struct Origin {
  const char* path;
  Bytes memory;
};

// One encoded image.
struct Source {
  enum class State {
    kEncoded,      // Our decoder takes it.
    kNeedsPillow,  // Our decoder refused it, or found it damaged.
    kSupplied,     // Pillow has decoded it.
    kDone,
  };

  State state = State::kNeedsPillow;
  int width = 0, height = 0;
  const uint8_t* file = nullptr;
  const Pixel* supplied = nullptr;  // The whole image.
  std::vector<int> views;
  Rect region{};  // What its views read.
  jpeg::Frame frame;

  bool is_ready() const { return state == State::kEncoded || state == State::kSupplied; }
};

// One output image, as the recipe describes it.
struct Row {
  int64_t source, first_step, step_count, table;
};

struct View {
  image::Chain chain;
  int table;
};

// Where one output image goes.
struct Destination {
  int64_t address, element_size, channels_last;
};

// A table has room for three channels of the widest element; narrower ones fill its start.
constexpr size_t kTableBytes = 3 * 256 * 8;

struct Outputs {
  std::span<const Destination> destinations;  // For each view.
  Bytes tables;
};

struct Batch {
  std::vector<Source> sources;
  std::vector<View> views;
  std::string plan_error;

  // Returns the staging size that the files need. If that is more than was given, read again.
  size_t read(ThreadPool& pool, std::span<const Origin> origins, std::span<uint8_t> staging_memory,
              uint64_t max_pixels);

  // The pixels must outlive the run.
  void supply(int source, const Pixel* pixels, int width, int height);

  // Draws each row's parameters and works out its passes; every source's size must be known.
  // Returns the first row whose steps do not fit its image, with the reason in plan_error.
  std::optional<int> plan(std::span<const Row> rows, std::span<const image::Step> steps,
                          image::PassOrder order, uint64_t seed, uint64_t first_position);
};

// `tables` is the back end's own copy of them.
image::Output final_output(const Destination& destination, const uint8_t* tables, int table);

}  // namespace torchdali
