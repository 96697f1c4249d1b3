#include "batch/run_cpu.h"

#include "image/effect_cpu.h"
#include "image/pass_cpu.h"

namespace torchdali {
namespace {

struct Workspace {
  Scratch decoded, stage, between_stages[2];

  void give_back_if_idle() {
    for (Scratch* own : {&decoded, &stage, &between_stages[0], &between_stages[1]}) own->age();
  }
};

// `input` holds the part `held` of the image.
void run_view(const View& view, const Pixel* input, Rect held, const image::Output& result,
              Workspace& workspace) {
  const image::Chain& chain = view.chain;
  for (size_t level = 0; level < chain.stages().size(); ++level) {
    const image::Stage& stage = chain.stages()[level];
    const Rect made = image::output_of(stage);
    const bool last = level + 1 == chain.stages().size();
    Pixel* pixels = last ? nullptr : workspace.between_stages[level % 2].hold<Pixel>(area_of(made));
    if (const auto* effect = std::get_if<image::EffectStage>(&stage)) {
      image::run_effect({effect->effect, input, pixels, effect->data.data(), nullptr});
    } else {
      image::Pass pass = std::get<image::Pass>(stage);
      image::read_from(held, pass);
      const image::Output output = last ? result : image::Output{pixels, nullptr, 0, {}};
      image::run_pass(pass, input, held.width, output, workspace.stage);
    }
    input = pixels;
    held = made;
  }
  Team team;
  image::paste_patches(team, {result, chain.width(), chain.height(), chain.patches().data(),
                              int(chain.patches().size())});
}

}  // namespace

void run_on_cpu(Batch& batch, int source_index, const Outputs& outputs, bool decode_like_gpu) {
  thread_local Workspace workspace;
  Source& source = batch.sources[source_index];
  if (!source.is_ready() && source.state != Source::State::kNeedsHost) return;

  const Pixel* input = source.supplied;
  Rect held = source.held;
  if (!input) {
    held = source.region;
    Pixel* decoded = workspace.decoded.hold<Pixel>(size_t(held.width) * held.height);
    if (!source.decode(workspace.stage, decoded, decode_like_gpu)) {
      source.state = Source::State::kNeedsPillow;
      return;
    }
    input = decoded;
  }
  for (const int row : source.views) {
    const View& view = batch.views[row];
    run_view(view, input, held,
             final_output(outputs.destinations[row], outputs.tables.data(), view.table), workspace);
  }
  source.finish();
  workspace.give_back_if_idle();
}

}  // namespace torchdali
