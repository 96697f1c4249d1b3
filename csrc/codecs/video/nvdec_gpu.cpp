#include "codecs/video/nvdec_gpu.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <future>
#include <stdexcept>
#include <thread>
#include <utility>

#include "codecs/shared_library.h"
#include "common/launch.h"
#include "engine/device_gpu.h"

namespace torchdali::video {
namespace {

// With these, the parser seldom has to wait for a picture before it can reuse its surface.
constexpr uint32_t kSpareSurfaces = 4;
constexpr std::chrono::microseconds kPause(200);
constexpr std::chrono::seconds kPatience(10);

void require(bool holds, const char* otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
}

void check(cuvid::Result result, const char* action) {
  if (!result) return;
  throw std::runtime_error(std::string(action) + " gave the CUDA error " + std::to_string(result));
}

const cuvid::Functions& driver() {
  static const cuvid::Functions functions = [] {
    const auto find = [](const char* name, auto& function) {
      require(find_function("libnvcuvid.so.1", name, function), "the driver's library is too old");
    };
    cuvid::Functions found;
    find("cuvidCreateVideoParser", found.create_parser);
    find("cuvidParseVideoData", found.parse);
    find("cuvidDestroyVideoParser", found.destroy_parser);
    find("cuvidCreateDecoder", found.create_decoder);
    find("cuvidReconfigureDecoder", found.resize);
    find("cuvidDecodePicture", found.decode);
    find("cuvidGetDecodeStatus", found.status);
    find("cuvidMapVideoFrame64", found.map);
    find("cuvidUnmapVideoFrame64", found.unmap);
    find("cuvidDestroyDecoder", found.destroy_decoder);
    return found;
  }();
  return functions;
}

cuvid::Codec number_of(VideoCodec codec) {
  if (codec == VideoCodec::kH264) return cuvid::Codec::kH264;
  return codec == VideoCodec::kHevc ? cuvid::Codec::kHevc : cuvid::Codec::kVp9;
}

// A decoded picture as NV12 of its coded size. What reads it must be queued on the same stream.
class MappedFrame {
 public:
  MappedFrame(void* decoder, int surface, void* stream) : decoder_(decoder) {
    cuvid::MapSettings settings{};
    settings.is_progressive = 1;
    settings.stream = stream;
    check(driver().map(decoder, surface, &pixels, &pitch, &settings), "mapping a frame");
  }
  ~MappedFrame() { driver().unmap(decoder_, pixels); }
  MappedFrame(const MappedFrame&) = delete;

  uint8_t* pixels = nullptr;
  uint32_t pitch = 0;

 private:
  void* const decoder_;
};

}  // namespace

// Decodes one run. Its parser is new, so no header of an earlier file can stand in for a lost one.
class Nvdec::Pass {
 public:
  Pass(Nvdec& owner, const NvdecRun& run) : owner_(owner), run_(run), awaited_(run.awaited) {
    cuvid::ParserSettings settings{};
    settings.codec = owner.codec_;
    settings.surfaces = settings.display_delay = 1;
    settings.clock_rate = 1000;
    settings.self = this;
    settings.on_sequence = call<cuvid::Sequence, &Pass::begin_sequence>;
    settings.on_picture = call<cuvid::Picture, &Pass::decode_picture>;
    settings.on_display = call<cuvid::ShownPicture, &Pass::show_picture>;
    check(driver().create_parser(&parser_, &settings), "making a parser");
  }
  ~Pass() { driver().destroy_parser(parser_); }
  Pass(const Pass&) = delete;

  void decode() {
    const uint8_t* data = run_.bitstream.data();
    for (const VideoPacket& packet : run_.packets) {
      parse({cuvid::kHasStamp, uint64_t(packet.size), data, packet.stamp});
      data += packet.size;
    }
    parse({cuvid::kEndOfStream, 0, nullptr, 0});
    require(awaited_.empty(), "it gave other frames than FFmpeg would");
    while (!unchecked_.empty()) check_oldest();
  }

 private:
  // No exception may pass through the driver.
  template <class Argument, int (Pass::*method)(Argument&)>
  static int call(void* self, Argument* argument) {
    Pass& pass = *static_cast<Pass*>(self);
    if (pass.failure_) return 0;
    try {
      return (pass.*method)(*argument);
    } catch (...) {
      pass.failure_ = std::current_exception();
      return 0;
    }
  }

  void parse(cuvid::Packet packet) {
    const cuvid::Result result = driver().parse(parser_, &packet);
    if (failure_) std::rethrow_exception(failure_);
    check(result, "parsing");
  }

  int begin_sequence(cuvid::Sequence& found) {
    const bool is_plain = found.codec == owner_.codec_ && found.chroma == cuvid::kChroma420 &&
                          !found.luma_bits_over_8 && !found.chroma_bits_over_8;
    require(is_plain, "a frame has another format");
    require(found.right - found.left == run_.width && found.bottom - found.top == run_.height &&
                found.left >= 0 && found.top >= 0 && (found.left | found.top) % 2 == 0 &&
                uint32_t(found.right) <= found.coded_width &&
                uint32_t(found.bottom) <= found.coded_height,
            "a frame has another size");
    while (!unchecked_.empty()) check_oldest();
    owner_.fit(found);
    left_ = found.left;
    top_ = found.top;
    return owner_.surfaces_;
  }

  int decode_picture(cuvid::Picture& picture) {
    require(left_ >= 0, "a picture has no headers");
    // A surface keeps its status only until it is decoded into again.
    while (std::ranges::count(unchecked_, picture.surface)) check_oldest();
    check(driver().decode(owner_.decoder_, &picture), "decoding");
    unchecked_.push_back(picture.surface);
    return 1;
  }

  int show_picture(cuvid::ShownPicture& picture) {
    if (awaited_.empty() || picture.stamp != awaited_[0].stamp) return 1;
    require(left_ >= 0, "a picture has no headers");
    if (const int64_t place = awaited_[0].place; place >= 0) copy(picture.surface, place);
    awaited_ = awaited_.subspan(1);
    return 1;
  }

  void copy(int surface, size_t place) const {
    const MappedFrame frame(owner_.decoder_, surface, run_.stream);
    const size_t width = run_.width, height = run_.height;
    uint8_t* const target = run_.frames + place * width * height * 3 / 2;
    const auto copy_rows = [&](size_t to, size_t from, size_t rows) {
      check_cuda(cudaMemcpy2DAsync(target + to * width, width,
                                   frame.pixels + from * frame.pitch + left_, frame.pitch, width,
                                   rows, cudaMemcpyDeviceToDevice, cudaStream_t(run_.stream)),
                 "copy a frame");
    };
    copy_rows(0, top_, height);
    copy_rows(height, owner_.height_ + top_ / 2, height / 2);
  }

  // Every picture counts, since damage spreads from one that is not wanted to those that are.
  void check_oldest() {
    const int surface = unchecked_.front();
    unchecked_.pop_front();
    cuvid::Outcome outcome = outcome_of(surface);
    if (outcome < cuvid::Outcome::kSound) {
      // Mapping need not wait for the picture, and one that is under way may yet prove damaged.
      const MappedFrame frame(owner_.decoder_, surface, run_.stream);
      const auto deadline = std::chrono::steady_clock::now() + kPatience;
      while ((outcome = outcome_of(surface)) == cuvid::Outcome::kUnderWay) {
        require(std::chrono::steady_clock::now() < deadline, "a picture was never finished");
        std::this_thread::sleep_for(kPause);
      }
    }
    require(outcome <= cuvid::Outcome::kSound, "a picture is damaged");
  }

  cuvid::Outcome outcome_of(int surface) const {
    cuvid::Status status{};
    const cuvid::Result result = driver().status(owner_.decoder_, surface, &status);
    if (result == cuvid::kNotSupported) return cuvid::Outcome::kSound;
    check(result, "asking for a picture's status");
    return status.outcome;
  }

  Nvdec& owner_;
  const NvdecRun& run_;
  std::span<const AwaitedFrame> awaited_;
  void* parser_ = nullptr;
  std::deque<int> unchecked_;  // Surfaces, in the order of decoding.
  int left_ = -1, top_ = -1;
  std::exception_ptr failure_;
};

Nvdec::Nvdec(int device, VideoCodec codec, int most_width, int most_height)
    : device_(device),
      codec_(number_of(codec)),
      most_width_(most_width),
      most_height_(most_height) {}

Nvdec::~Nvdec() {
  if (!decoder_) return;
  // On a thread of its own, so that the caller's current device stays.
  std::async(std::launch::async | std::launch::deferred, [this] {
    enter_device(device_);
    driver().destroy_decoder(decoder_);
  }).get();
}

std::string Nvdec::decode(const NvdecRun& run) {
  enter_device(device_);
  try {
    Pass(*this, run).decode();
    return "";
  } catch (const std::runtime_error& failure) {
    return failure.what();
  }
}

// Frames come out at their coded size, so that nothing is ever scaled.
void Nvdec::fit(const cuvid::Sequence& sequence) {
  const uint32_t width = sequence.coded_width, height = sequence.coded_height;
  require(width <= most_width_ && height <= most_height_ && (width | height) % 2 == 0,
          "a frame has another size");
  const cuvid::Rectangle whole{0, 0, int16_t(width), int16_t(height)};
  if (sequence.least_surfaces >= surfaces_) {
    if (decoder_) check(driver().destroy_decoder(std::exchange(decoder_, nullptr)), "closing");
    cuvid::DecoderSettings settings{};
    settings.width = settings.output_width = width;
    settings.height = settings.output_height = height;
    settings.surfaces = surfaces_ = sequence.least_surfaces + kSpareSurfaces;
    settings.codec = codec_;
    settings.chroma = cuvid::kChroma420;
    settings.flags = cuvid::kUseVideoEngines;
    settings.most_width = most_width_;
    settings.most_height = most_height_;
    settings.source = whole;
    settings.outputs = 2;
    void* made = nullptr;
    check(driver().create_decoder(&made, &settings), "making a decoder");
    decoder_ = made;
  } else if (width != width_ || height != height_) {
    cuvid::NewSize size{width, height, width, height, surfaces_, {}, whole, {}};
    check(driver().resize(decoder_, &size), "resizing a decoder");
  }
  width_ = width;
  height_ = height;
}

}  // namespace torchdali::video
