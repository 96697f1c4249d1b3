// Runs a program on images' sizes, which checks its types, makes its draws, and leaves the stages
// that give its pixels. torchdali/_program declares the operations.
#pragma once

#include <optional>
#include <stdexcept>

#include "program/image.h"
#include "program/random.h"

namespace torchdali::program {

using Nodes = std::span<const std::byte>;

struct SourceInfo {
  int width, height, orientation;
};

// It is reused for the programs of a batch. A program that is malformed, or does not fit its
// images, throws std::invalid_argument.
class Lowering {
 public:
  Lowering(std::span<const SourceInfo> sources, PassOrder pass_order, size_t tables)
      : sources_(sources), pass_order_(pass_order), tables_(tables) {}

  // The stack starts with the source, unless that is negative.
  void run_program(Nodes nodes, int64_t source, Random random, Plan& plan);
  // After a program that has left one converted image.
  void finish(std::vector<Read>& reads);

  // The rest is for the operations' `lower` functions.
  Image& top();
  Image pop();
  Nodes data() const { return data_; }  // That of the node.
  Random& random() { return *random_; }
  Plan& plan() { return *plan_; }
  PassOrder pass_order() const { return pass_order_; }
  size_t tables() const { return tables_; }
  std::span<const double> numbers() const { return numbers_; }

  void run(Nodes nodes);
  void push_source(int64_t source);
  void keep(int slot);
  void recall(int slot);
  void push_number(double number) { numbers_.push_back(number); }
  void push_box(Rect box);
  double pop_number();
  double& variable(int number);

  // Replaces the effect's inputs with its result.
  template <class Node>
  void apply(const Node& node, Nodes data = {});

 private:
  template <class Node>
  Nodes run_node(op::Header header, Nodes rest);
  template <class Node>
  bool read_fields(Node& node, unsigned drawn);
  void check_inputs(const char* name, std::span<const DType> takes, bool same_sizes);
  void add_effect(image::Effect effect, int inputs, DType dtype, int channels, Nodes data);

  std::span<const SourceInfo> sources_;
  PassOrder pass_order_;
  size_t tables_;

  Plan* plan_ = nullptr;
  std::optional<Random> random_;
  std::vector<Image> images_;
  std::vector<std::optional<Image>> kept_;
  std::vector<double> numbers_, variables_;
  Nodes data_;
  int depth_ = 0;
};

template <class Node>
void Lowering::apply(const Node& node, Nodes data) {
  static_assert(Node::kIsEffect);
  const Image* first = Node::kInputs ? &images_.end()[-Node::kInputs] : nullptr;
  if (Node::kNeedsColour && first->channels == 1) return;
  const int input_width = first ? first->width() : 0, input_height = first ? first->height() : 0;
  if constexpr (requires { node.data_size(0, 0); }) {
    if (int64_t(data.size()) != node.data_size(input_width, input_height)) {
      throw std::invalid_argument(std::string(Node::kName) + " has data of the wrong size");
    }
  }
  const int64_t width = node.result_width(input_width, input_height);
  const int64_t height = node.result_height(input_width, input_height);
  if (first) check_size(*first, Node::kName, width, height);
  image::Effect effect{Node::kCode, {}, int(width), int(height), {}};
  new (&effect.node) Node(node);
  add_effect(effect, Node::kInputs, Node::kKeepsType ? first->dtype : Node::kGives, Node::kChannels,
             data);
}

}  // namespace torchdali::program
