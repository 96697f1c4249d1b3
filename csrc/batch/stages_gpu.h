// The chains of a group of views, as launches. Level n holds stage n of every view that has one.
#pragma once

#include "batch/batch.h"
#include "batch/mirror_gpu.h"
#include "image/effect_gpu.h"

namespace torchdali {

// A view on its way, and the image that its next stage reads.
struct ViewInput {
  int row;
  const Pixel* pixels;
  Rect held;
};

class GpuStages {
 public:
  // Levels write to the two areas in turn; Footprint describes the memory.
  GpuStages(const Batch& batch, std::vector<ViewInput> views, const Outputs& outputs,
            uint8_t* const (&areas)[2], uint8_t* weights, Mirror& mirror);

  // Once the mirror and the inputs are on the device.
  void launch(cudaStream_t stream) const;

 private:
  struct Level {
    Tiler passes, effects;
    bool measures = false;
  };

  void describe(const image::Pass& pass, const ViewInput& input, const image::Output& output);
  void describe(const image::EffectStage& stage, const ViewInput& input,
                const image::Output& output);
  void describe_patches(const image::Chain& chain, const image::Output& output);

  Mirror& mirror_;
  Arena weights_;
  std::vector<Level> levels_;
  MirroredList<image::PassTask> passes_;
  MirroredList<image::EffectTask> effects_;
  MirroredList<image::PatchTask> patches_;
};

}  // namespace torchdali
