// Host decoders. All write the region to `pixels`, or return false if the scan is damaged.
#pragma once

#include "codecs/jpeg/task.h"

namespace torchdali::jpeg {

// The CPU back end: one serial pass that stops at the region's last row.
bool decode_serially(const uint8_t* file, const Frame& frame, Rect region, Scratch& scratch,
                     Pixel* pixels);

// For a frame from parse_progressive_header. It also refuses a file whose scans are irregular or
// leave bits out, as libjpeg smooths such an image.
bool decode_progressive(const uint8_t* file, const Frame& frame, Rect region, Scratch& scratch,
                        Pixel* pixels);

// The GPU's algorithms with loops in place of threads, for tests and sanitizers.
bool decode_like_gpu(const uint8_t* file, const Frame& frame, Rect region, Scratch& scratch,
                     Pixel* pixels);
bool decode_progressive_like_gpu(const uint8_t* file, const Frame& frame, Rect region,
                                 Scratch& scratch, Pixel* pixels);
// The last step of those two.
void convert_like_gpu(const Task& task);

}  // namespace torchdali::jpeg
