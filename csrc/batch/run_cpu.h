#pragma once

#include "batch/batch.h"

namespace torchdali {

// Writes the views of every source that is ready, and marks it done or, if damaged, for Pillow.
void run_on_cpu(Batch& batch, const Outputs& outputs, ThreadPool& pool, bool decode_like_gpu);

}  // namespace torchdali
