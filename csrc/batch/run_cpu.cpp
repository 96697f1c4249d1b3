#include "batch/run_cpu.h"

#include "image/pass_cpu.h"
#include "jpeg/decode_cpu.h"

namespace torchdali {
namespace {

struct Workspace {
  Scratch decoded, stage, between_passes[2];
};

// `input` holds the part `held` of the image.
void run_view(const View& view, const Pixel* input, Rect held, const image::Output& result,
              Workspace& workspace) {
  const std::vector<image::Pass>& passes = view.chain.passes();
  int pitch = held.width;
  for (size_t level = 0; level < passes.size(); ++level) {
    image::Pass pass = passes[level];
    if (level == 0) image::read_from(held, pass);
    image::Output output = result;
    if (level + 1 < passes.size()) {
      output = {workspace.between_passes[level % 2].hold<Pixel>(image::output_area(pass)), nullptr,
                0, false};
    }
    image::run_pass(pass, input, pitch, output, workspace.stage);
    input = static_cast<const Pixel*>(output.data);
    pitch = pass.maps[image::kX].size;
  }
}

}  // namespace

void run_on_cpu(Batch& batch, int source_index, const Outputs& outputs, bool decode_like_gpu) {
  const auto decode = decode_like_gpu ? jpeg::decode_like_gpu : jpeg::decode_serially;
  thread_local Workspace workspace;
  Source& source = batch.sources[source_index];
  if (!source.is_ready()) return;

  const Pixel* input = source.supplied;
  Rect held{0, 0, source.width, source.height};
  if (source.state == Source::State::kEncoded) {
    held = source.region;
    Pixel* decoded = workspace.decoded.hold<Pixel>(size_t(held.width) * held.height);
    if (!decode(source.file, source.frame, held, workspace.stage, decoded)) {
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
  source.state = Source::State::kDone;
}

}  // namespace torchdali
