// An image value of a program. Crops, resizes, pads and flips fold into one open pass for as long
// as that gives the library's pixels; only then does the pass become a stage of the plan.
#pragma once

#include <string>

#include "program/plan.h"

namespace torchdali::program {

struct Padding {
  int before[2], after[2];  // By axis.
  PadMode mode;
  Pixel fill;
};

// An image as a part of a stage's output or of a source.
struct Part {
  Input input;
  image::Point origin;
};

class Image {
 public:
  Image(Plan& plan, Input input, int width, int height);

  int width() const { return size(kX); }
  int height() const { return size(kY); }
  int size(Axis axis) const { return pass_.maps[axis].size; }

  void crop(Rect rect);
  void flip(Axis axis);
  void pad(const Padding& padding);
  // `how` must have its axis, rule, filter, output size and box or window.
  void resample(image::Resampling how);
  // For an image of floats: what its latest padding is filled with, and how it is stored.
  image::FloatCopy& float_copy() { return pass_.float_copy; }

  // Makes the image the whole of a stage's output, and returns that stage.
  Input close();
  // The same, but an image that is only a crop needs no stage.
  Part part(bool may_be_of_source);
  // Before it is copied, so that no resampling is done twice.
  void share();
  // Adds the pass that writes the output.
  void write_output();

  DType dtype = DType::kBytes;
  int channels = 3;     // One channel is held as three equal ones.
  int orientation = 1;  // EXIF's, of a file that our decoders take.

 private:
  void begin_pass(Input input, int width, int height);
  bool only_copies() const;

  Plan* plan_;
  Input input_;
  image::Pass pass_;
};

// Throws std::invalid_argument unless both sides are from one pixel to the longest.
void check_size(const Image& image, const char* action, double width, double height);
// Throws std::invalid_argument unless the box is a part of the image.
Rect box_within(const Image& image, double left, double top, double width, double height);
std::string size_text(double width, double height);

}  // namespace torchdali::program
