#include "batch/stages_gpu.h"

#include "image/pass_gpu.h"

namespace torchdali {

GpuStages::GpuStages(const Batch& batch, std::vector<ViewInput> views, const Outputs& outputs,
                     uint8_t* const (&areas)[2], uint8_t* weights, Mirror& mirror)
    : mirror_(mirror), weights_(weights) {
  size_t passes = 0, effects = 0, patched = 0;
  for (const ViewInput& view : views) {
    const image::Chain& chain = batch.views[view.row].chain;
    for (const image::Stage& stage : chain.stages()) {
      ++(std::holds_alternative<image::Pass>(stage) ? passes : effects);
    }
    patched += !chain.patches().empty();
  }
  passes_ = {mirror.take<image::PassTask>(passes)};
  effects_ = {mirror.take<image::EffectTask>(effects)};
  patches_ = {mirror.take<image::PatchTask>(patched)};
  const Mirrored<uint32_t> pass_tiles = mirror.take<uint32_t>(passes);
  const Mirrored<uint32_t> effect_tiles = mirror.take<uint32_t>(effects);
  const uint8_t* tables = mirror.copy(outputs.tables.data(), outputs.tables.size());

  for (size_t level = 0; !views.empty(); ++level) {
    levels_.push_back({Tiler(pass_tiles + passes_.count), Tiler(effect_tiles + effects_.count)});
    Arena results(areas[level % 2]);
    std::vector<ViewInput> continuing;
    for (const ViewInput& input : views) {
      const auto& [chain, table] = batch.views[input.row];
      const image::Stage& stage = chain.stages()[level];
      image::Output output{};
      if (level + 1 == chain.stages().size()) {
        output = final_output(outputs.destinations[input.row], tables, table);
        describe_patches(chain, output);
      } else {
        Pixel* result = results.take<Pixel>(area_of(image::output_of(stage)));
        output.data = result;
        continuing.push_back({input.row, result, image::output_of(stage)});
      }
      std::visit([&](const auto& work) { describe(work, input, output); }, stage);
    }
    views = std::move(continuing);
  }
}

void GpuStages::describe(const image::Pass& pass, const ViewInput& input,
                         const image::Output& output) {
  image::PassTask task{pass, input.pixels, input.held.width, nullptr, nullptr, output};
  image::read_from(input.held, task.pass);
  image::place_weights(task, weights_);
  passes_.add(task);
  levels_.back().passes.add(count_tiles(pass.maps[image::kX].size, pass.maps[image::kY].size));
}

void GpuStages::describe(const image::EffectStage& stage, const ViewInput& input,
                         const image::Output& output) {
  const bool measures = image::measures(stage.effect);
  effects_.add({stage.effect, input.pixels, static_cast<Pixel*>(output.data),
                mirror_.copy(stage.data.data(), stage.data.size()),
                weights_.take<uint8_t>(measures ? image::kLookUpBytes : 0)});
  levels_.back().effects.add(count_tiles(stage.effect.width, stage.effect.height));
  levels_.back().measures |= measures;
}

void GpuStages::describe_patches(const image::Chain& chain, const image::Output& output) {
  if (chain.patches().empty()) return;
  MirroredList<image::Patch> patches{mirror_.take<image::Patch>(chain.patches().size())};
  for (image::Patch patch : chain.patches()) {
    patch.data = mirror_.copy(patch.data, patch.size);
    patches.add(patch);
  }
  patches_.add({output, chain.width(), chain.height(), patches.items.device, patches.count});
}

void GpuStages::launch(cudaStream_t stream) const {
  const image::PassTask* passes = passes_.items.device;
  const image::EffectTask* effects = effects_.items.device;
  image::launch_weights(passes, passes_.count, stream);
  for (const Level& level : levels_) {
    const Tiling &pass_tiling = level.passes.tiling(), &effect_tiling = level.effects.tiling();
    if (pass_tiling.items) image::launch_passes(passes, pass_tiling, stream);
    if (level.measures) image::launch_measures(effects, effect_tiling.items, stream);
    if (effect_tiling.items) image::launch_effects(effects, effect_tiling, stream);
    passes += pass_tiling.items;
    effects += effect_tiling.items;
  }
  if (patches_.count) image::launch_patches(patches_.items.device, patches_.count, stream);
}

}  // namespace torchdali
