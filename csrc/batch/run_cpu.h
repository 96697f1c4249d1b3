#pragma once

#include "batch/batch.h"

namespace torchdali {

// Writes the views of a source if it is ready, and marks it done or, if damaged, for Pillow.
void run_on_cpu(Batch& batch, int source_index, const Outputs& outputs, bool decode_like_gpu);

}  // namespace torchdali
