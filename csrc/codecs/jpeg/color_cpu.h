// Planes to pixels on the CPU, a row at a time, in loops that the compiler vectorises.
#pragma once

#include "codecs/jpeg/task.h"

namespace torchdali::jpeg {

struct RowBuffers {
  int16_t* blended;
  uint8_t* upsampled[kMaxComponents];
};

RowBuffers place_row_buffers(Rect region, Arena& arena);
void convert_rows(const Task& task, const RowBuffers& buffers);

}  // namespace torchdali::jpeg
