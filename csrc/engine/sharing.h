// Which of the host and the GPU decodes a file that both can: a progressive JPEG.
//
// The host begins on every batch, with its costliest files. Once the caller has queued a few later
// batches, the files that the host has not reached go to the GPU. So the GPU does only what the
// host has no time for, and nothing while the cores keep up with the training loop.
#pragma once

#include <atomic>
#include <vector>

#include "engine/source.h"

namespace torchdali {

struct Sharing {
  // A batch waits for its longest chain, so a file of a higher indexing cost stays on the host.
  // Zero keeps them all there.
  size_t most_cost = 0;
  int64_t patience = 0;  // How many later batches it takes.
};

// The GPU's share of one batch.
class GpuShare {
 public:
  explicit GpuShare(Sharing sharing) : sharing_(sharing) {}

  // Into the order in which the host should take them.
  void sort(std::vector<Source*>& sources) const;
  // For a source that waits for the host. If this returns true, it waits for its index instead.
  // Several threads may call it at once.
  bool take(Source& source, int64_t later_batches);

 private:
  const Sharing sharing_;
  std::atomic<size_t> bytes_{0};
};

}  // namespace torchdali
