// One batch on its way from files to a tensor: read, planned, and then run by a back end.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "image/steps.h"
#include "io/staging.h"
#include "jpeg/frame.h"

namespace torchdali {

// One encoded image.
struct Source {
  enum class State {
    kEncoded,      // Our decoder takes it.
    kNeedsPillow,  // Our decoder refused it, or found it damaged.
    kNeedsHost,    // The GPU has given it up as too serial.
    kSupplied,     // Pillow, or a host thread, has decoded it.
    kResident,     // Its pixels are on the device already.
    kDone,
    kProgressive,  // Our decoder takes it, but only on the host.
  };

  State state = State::kNeedsPillow;
  int width = 0, height = 0;
  int orientation = 1;  // EXIF's, of a file that our decoder takes.
  const uint8_t* file = nullptr;
  bool file_on_device = false;
  const Pixel* supplied = nullptr;
  Rect held{};  // The part that is supplied.
  std::unique_ptr<Pixel[]> own_pixels;
  std::vector<int> views;
  Rect region{};  // What its views read.
  jpeg::Frame frame;

  // Leaves `frame` uninitialised: clearing it for a whole batch would hold up the training thread.
  Source() {}

  void open(Bytes encoded, uint64_t max_pixels);
  // The pixels must outlive the run. Without any, this only gives the size, for planning.
  void supply(const Pixel* pixels, int image_width, int image_height);
  void decode_on_host();
  void finish();
  bool is_ready() const {
    return state == State::kEncoded || state == State::kSupplied || state == State::kResident;
  }
};

// One output image, as the recipe describes it.
struct Row {
  int64_t source, first_step, step_count, table;
};

struct Geometry {
  std::span<const Row> rows;
  std::span<const image::Step> steps;
  image::PassOrder pass_order;
  uint64_t seed, first_position;
};

// A row whose steps do not fit its image.
struct Misfit {
  int row;
  std::string reason;
};

struct View {
  image::Chain chain;
  int table;
};

// Where one output image goes.
struct Destination {
  int64_t address, element_size, arrangement;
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

  // Draws each row's parameters and works out its stages; every source's size must be known.
  std::optional<Misfit> plan(const Geometry& geometry);
};

// `tables` is the back end's own copy of them.
image::Output final_output(const Destination& destination, const uint8_t* tables, int table);

}  // namespace torchdali
