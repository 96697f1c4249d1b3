// The operations on a program's sources, order and output.
#include <bit>

#include "program/lowering.h"

namespace torchdali::op {

using program::Lowering;

void lower(const Skip&, Lowering&) {}

void lower(const Load& node, Lowering& lowering) { lowering.push_source(node.source); }

void lower(const Keep& node, Lowering& lowering) { lowering.keep(node.slot); }

void lower(const Recall& node, Lowering& lowering) { lowering.recall(node.slot); }

void lower(const WhenBelow& node, Lowering& lowering) {
  if (lowering.pop_number() < node.limit) lowering.run(lowering.data());
}

void lower(const Convert& node, Lowering& lowering) {
  if (uint64_t(node.table) >= lowering.tables() ||
      !std::has_single_bit(unsigned(node.element_size))) {
    throw std::invalid_argument("convert has no such table");
  }
  program::Plan& plan = lowering.plan();
  plan.table = node.table;
  plan.element_size = node.element_size;
  plan.is_grey = node.is_grey;
}

void lower(const Erase& node, Lowering& lowering) {
  program::Plan& plan = lowering.plan();
  const Rect box = box_within(lowering.top(), node.left, node.top, node.width, node.height);
  const program::Nodes data = lowering.data();
  const size_t elements = (plan.is_grey ? 1 : 3) * (node.is_uniform ? 1 : area_of(box));
  if (data.size() != elements * plan.element_size) {
    throw std::invalid_argument("erase has data of the wrong size");
  }
  plan.patches.push_back({box, node.is_uniform != 0, data.data(), data.size()});
}

}  // namespace torchdali::op
