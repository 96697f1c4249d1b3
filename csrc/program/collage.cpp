// Folds a run of pastes into one stage, so that a canvas is not copied for each.
#include "program/lowering.h"

namespace torchdali::op {
namespace {

using program::Image;
using program::Part;
using program::Plan;
using program::Stage;

static_assert(sizeof(Collage::lefts) == image::kMostInputs * sizeof(int32_t));

const image::Effect* effect_of(const Plan& plan, program::Input input, Code code) {
  if (input.stage < 0) return nullptr;
  const auto* effect = std::get_if<image::Effect>(&plan.stages[input.stage].work);
  return effect && effect->code == code ? effect : nullptr;
}

class Layers {
 public:
  Layers(Plan& plan, int width, int height) : plan_(plan) {
    effect_ = {Code::kCollage, {}, width, height, {}};
    effect_.made = {0, 0, width, height};
  }

  // The earlier collage is dropped from the plan, unless something else reads it.
  void start_with(Part canvas) {
    const image::Effect* earlier = effect_of(plan_, canvas.input, Code::kCollage);
    if (!earlier || earlier->node.collage.layers == image::kMostInputs) {
      return add(canvas, effect_.made);
    }
    const Collage& node = earlier->node.collage;
    for (int layer = 0; layer < node.layers; ++layer) {
      add({plan_.stages[canvas.input.stage].inputs[layer], earlier->origins[layer]},
          {node.lefts[layer] - canvas.origin.x, node.tops[layer] - canvas.origin.y,
           earlier->inputs[layer].width, earlier->inputs[layer].height},
          node.fills[layer]);
    }
  }

  void add(Part part, Rect place, Pixel fill = 0) {
    const Rect shown = overlap(place, effect_.made);
    if (shown.width == 0) return;
    const int layer = node_.layers++;
    const image::Effect* blank = effect_of(plan_, part.input, Code::kBlank);
    node_.lefts[layer] = shown.x;
    node_.tops[layer] = shown.y;
    node_.fills[layer] = blank ? blank->node.blank.fill : fill;
    stage_.inputs[layer] = blank ? program::Input{} : part.input;
    effect_.inputs[layer] = {shown.width, shown.height};
    effect_.origins[layer] = {part.origin.x + shown.x - place.x, part.origin.y + shown.y - place.y};
  }

  program::Input finish() {
    new (&effect_.node) Collage(node_);
    stage_.work = effect_;
    return plan_.add(std::move(stage_));
  }

 private:
  Plan& plan_;
  Collage node_{};
  image::Effect effect_;
  Stage stage_;
};

}  // namespace

void lower(const Paste& node, program::Lowering& lowering) {
  Image piece = lowering.pop();
  Image& canvas = lowering.top();
  check_size(canvas, "paste into", canvas.width(), canvas.height());
  check_size(piece, "paste", piece.width(), piece.height());
  Layers layers(lowering.plan(), canvas.width(), canvas.height());
  layers.start_with(canvas.part(false));
  layers.add(piece.part(false), {node.left, node.top, piece.width(), piece.height()});
  Image result(lowering.plan(), layers.finish(), canvas.width(), canvas.height());
  result.channels = greater(canvas.channels, piece.channels);
  result.orientation = canvas.orientation;
  canvas = result;
}

}  // namespace torchdali::op
