#include "program/lowering.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <type_traits>

#include "program/regions.h"

namespace torchdali::program {
namespace {

constexpr int kDeepestBranch = 32;
constexpr int kMoreVariables = 32;

[[noreturn]] void refuse(const std::string& reason) { throw std::invalid_argument(reason); }

}  // namespace

void Lowering::run_program(Nodes nodes, int64_t source, Random random, Plan& plan) {
  plan_ = &plan;
  random_ = random;
  images_.clear();
  kept_.clear();
  numbers_.clear();
  variables_.clear();
  depth_ = 0;
  if (source >= 0) push_source(source);
  run(nodes);
}

void Lowering::finish(std::vector<Read>& reads) {
  if (images_.size() != 1 || !numbers_.empty() || top().dtype != DType::kOutput) {
    refuse("a program must leave one converted image, and no number");
  }
  top().write_output();
  plan_->finish(reads);
}

void Lowering::run(Nodes nodes) {
  if (++depth_ > kDeepestBranch) refuse("a program's branches are nested too deeply");
  while (!nodes.empty()) {
    op::Header header;
    if (nodes.size() < sizeof header) refuse("a program ends within a node");
    std::memcpy(&header, nodes.data(), sizeof header);
    const bool is_known = op::with_type(header.opcode, [&](auto node) {
      nodes = run_node<decltype(node)>(header, nodes.subspan(sizeof header));
    });
    if (!is_known) refuse("a program has the unknown opcode " + std::to_string(header.opcode));
  }
  --depth_;
}

// Returns the nodes after this one.
template <class Node>
Nodes Lowering::run_node(op::Header header, Nodes rest) {
  const size_t size = Node::kSize + (size_t{header.data_size} + 7) / 8 * 8;
  if (size > rest.size()) refuse("a program ends within a node");
  if (header.data_size && !Node::kHasData) refuse(std::string(Node::kName) + " takes no data");
  Node node;
  std::memcpy(static_cast<void*>(&node), rest.data(), std::min(sizeof node, Node::kSize));
  const bool has_colour = read_fields(node, header.drawn);
  if (Node::kInputs && !(Node::kKeepsType && !images_.empty() && top().dtype == DType::kFloats)) {
    check_inputs(Node::kName, std::span(Node::kTakes, Node::kInputs), Node::kSameSizes);
  }
  data_ = rest.subspan(Node::kSize, header.data_size);
  if constexpr (Node::kIsEffect) {
    apply(node, data_);
  } else {
    op::lower(node, *this);
    if (Node::kInputs && !Node::kKeepsType) top().dtype = Node::kGives;
  }
  if (has_colour) top().channels = 3;
  return rest.subspan(size);
}

// Fills the drawn fields and checks all. Returns whether one holds a colour that is not grey.
template <class Node>
bool Lowering::read_fields(Node& node, unsigned drawn) {
  bool has_colour = false;
  unsigned fields = 0;
  node.each_field([&]<class T>(int number, const char* name, T& field, double least, double most,
                               bool is_colour) {
    constexpr bool kIsReal = std::is_floating_point_v<T>;
    using Number = std::conditional_t<kIsReal, double, int64_t>;
    const bool is_drawn = drawn >> number & 1;
    const double value = is_drawn ? pop_number() : double(Number(field));
    const bool is_limited = std::isfinite(least);
    const bool overflows = is_drawn && !kIsReal && !(std::abs(value) < 0x1p31);
    if ((is_limited && !(value >= least && value <= most)) || overflows) {
      refuse(std::string(Node::kName) + " cannot take " + name + " = " + std::to_string(value));
    }
    if (is_drawn) field = T(Number(value));
    fields |= 1u << number;
    if (is_colour) has_colour |= (int64_t(value) & 0xFFFFFF) != (int64_t(value) & 255) * 0x010101;
  });
  if (drawn & ~fields) refuse(std::string(Node::kName) + " has no such field to draw");
  return has_colour;
}

void Lowering::check_inputs(const char* name, std::span<const DType> takes, bool same_sizes) {
  if (images_.size() < takes.size()) refuse(std::string(name) + " lacks an input");
  const std::span<const Image> inputs = std::span(images_).last(takes.size());
  for (size_t index = 0; index < takes.size(); ++index) {
    const Image &input = inputs[index], &first = inputs[0];
    if (input.dtype != takes[index]) refuse(std::string(name) + " has an input of the wrong type");
    if (same_sizes && (input.width() != first.width() || input.height() != first.height())) {
      refuse(std::string(name) + " has images of " + size_text(first.width(), first.height()) +
             " and " + size_text(input.width(), input.height()));
    }
  }
}

void Lowering::add_effect(image::Effect effect, int inputs, DType dtype, int channels, Nodes data) {
  Input stages[image::kMostInputs];
  int most_channels = 1;
  effect.made = {0, 0, effect.width, effect.height};
  const bool takes_parts = has_regions(effect);
  for (int index = 0; index < inputs; ++index) {
    Image& input = images_.end()[index - inputs];
    const Part part = takes_parts ? input.part(inputs == 1) : Part{input.close(), {0, 0}};
    stages[index] = part.input;
    effect.origins[index] = part.origin;
    effect.inputs[index] = {input.width(), input.height()};
    most_channels = std::max(most_channels, input.channels);
  }
  effect.dtype = dtype;
  effect.data_size = data.size();
  const int orientation = inputs ? images_.end()[-inputs].orientation : 1;
  images_.erase(images_.end() - inputs, images_.end());
  const Input result =
      plan_->add({effect, {stages[0], stages[1]}, {data.begin(), data.end()}, dtype});
  Image& image = images_.emplace_back(*plan_, result, effect.width, effect.height);
  image.dtype = dtype;
  image.channels = channels ? channels : most_channels;
  image.orientation = orientation;
}

Image& Lowering::top() {
  if (images_.empty()) refuse("a program needs an image where it has none");
  return images_.back();
}

Image Lowering::pop() {
  const Image image = top();
  images_.pop_back();
  return image;
}

void Lowering::push_source(int64_t source) {
  if (uint64_t(source) >= sources_.size()) refuse("a program reads a source that is not there");
  const SourceInfo info = sources_[source];
  if (info.width < 1 || info.height < 1) refuse("a program reads a source without a size");
  images_.emplace_back(*plan_, Input{.source = int(source)}, info.width, info.height).orientation =
      info.orientation;
}

void Lowering::keep(int slot) {
  if (top().dtype == DType::kOutput) refuse("the output cannot be kept");
  top().share();
  kept_.resize(std::max<size_t>(kept_.size(), slot + 1));
  kept_[slot] = top();
}

void Lowering::recall(int slot) {
  if (size_t(slot) >= kept_.size() || !kept_[slot])
    refuse("a program recalls what it has not kept");
  images_.push_back(*kept_[slot]);
}

void Lowering::push_box(Rect box) {
  numbers_.insert(numbers_.end(),
                  {double(box.x), double(box.y), double(box.width), double(box.height)});
}

double& Lowering::variable(int number) {
  if (size_t(number) >= variables_.size()) variables_.resize(number + kMoreVariables);
  return variables_[number];
}

double Lowering::pop_number() {
  if (numbers_.empty()) refuse("a program needs a number where it has none");
  const double number = numbers_.back();
  numbers_.pop_back();
  return number;
}

}  // namespace torchdali::program
