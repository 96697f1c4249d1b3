// The operations on a program's sources, order and output.
#include <bit>
#include <cstring>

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

void lower(const Choose& node, Lowering& lowering) {
  const program::Nodes data = lowering.data();
  const size_t listed = node.count * sizeof(uint64_t);
  const auto end_of = [&](int branch) {
    uint64_t end = 0;
    if (branch >= 0) std::memcpy(&end, &data[branch * sizeof end], sizeof end);
    return end;
  };
  const double index = lowering.pop_number();
  if (!(index >= 0 && index < node.count) || listed > data.size()) {
    throw std::invalid_argument("choose has no such branch");
  }
  const uint64_t start = end_of(int(index) - 1), end = end_of(index);
  if (start > end || end > data.size() - listed) {
    throw std::invalid_argument("a branch lies outside its node");
  }
  lowering.run(data.subspan(listed + start, end - start));
}

void lower(const Retry& node, Lowering& lowering) {
  const program::Nodes nodes = lowering.data();
  for (int attempt = 0; attempt < node.attempts; ++attempt) {
    lowering.run(nodes);
    if (lowering.pop_number() != 0) return;
  }
}

void lower(const Refuse&, Lowering& lowering) {
  const program::Nodes text = lowering.data();
  throw std::invalid_argument(std::string(reinterpret_cast<const char*>(text.data()), text.size()));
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
