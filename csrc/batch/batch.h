// One batch on its way from files to a tensor: read, planned, and then run by a back end.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "batch/source.h"
#include "image/steps.h"

namespace torchdali {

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
