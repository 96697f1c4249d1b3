// Checks the operators' arguments, and turns them into plain C++. Only this folder includes torch,
// and only torchdali/_engine calls its operators.
#pragma once

#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <string>
#include <vector>

#include "common/bytes.h"
#include "generated/schema.h"

namespace torchdali::bindings {

using torch::headeronly::ScalarType;
using torch::stable::Tensor;

constexpr int kHost = -1;  // In place of the index of a GPU.

inline void expect(bool condition, const char* name, const char* otherwise) {
  if (condition) [[likely]]
    return;
  throw std::logic_error(std::string("torchdali bug: `") + name + "` " + otherwise);
}

inline void expect_within(int64_t value, int64_t least, int64_t most, const char* name) {
  expect(value >= least && value <= most, name, "is out of range");
}

template <class Enum>
Enum enum_of(int64_t value, const char* name) {
  expect(value >= 0 && value < kCount<Enum>, name, "has an unknown value");
  return Enum(value);
}

inline void expect_device(const Tensor& tensor, int device, const char* name) {
  expect(device < 0 ? tensor.is_cpu() : tensor.is_cuda() && tensor.get_device_index() == device,
         name, "is on the wrong device");
}

// Bytes come as uint8, and doubles as float64. All else is int64, or a record of such fields.
template <class T>
constexpr ScalarType kScalarType = sizeof(T) == 1                ? ScalarType::Byte
                                   : std::is_floating_point_v<T> ? ScalarType::Double
                                                                 : ScalarType::Long;

// An empty tensor may be of any type, and on any device.
template <class T>
std::span<T> span_of(const Tensor& tensor, const char* name, int device = kHost,
                     size_t alignment = alignof(T)) {
  const size_t bytes = tensor.numel() * tensor.element_size();
  if (bytes == 0) return {};
  expect(tensor.scalar_type() == kScalarType<T>, name, "has the wrong dtype");
  expect_device(tensor, device, name);
  expect(tensor.is_contiguous(), name, "is not contiguous");
  void* const data = tensor.data_ptr();
  expect(data && uintptr_t(data) % alignment == 0, name, "is not aligned");
  expect(bytes % sizeof(T) == 0, name, "ends within a record");
  return {static_cast<T*>(data), bytes / sizeof(T)};
}

// The same, of a known length.
template <class T>
std::span<T> exactly(size_t count, const Tensor& tensor, const char* name) {
  const std::span<T> items = span_of<T>(tensor, name);
  expect(items.size() == count, name, "has the wrong length");
  return items;
}

// The length of a matrix's rows.
inline size_t width_of(const Tensor& matrix, const char* name) {
  expect(matrix.dim() == 2, name, "is not a matrix");
  return matrix.size(1);
}

// The memory of a tensor of any type, whose axes may be in any order.
inline Bytes memory_of(const Tensor& tensor, const char* name, int device) {
  const int64_t count = tensor.numel();
  if (count == 0) return {};
  expect_device(tensor, device, name);
  const auto sizes = tensor.sizes(), strides = tensor.strides();
  int64_t last = 0;
  for (size_t axis = 0; axis < sizes.size(); ++axis) last += (sizes[axis] - 1) * strides[axis];
  expect(last + 1 == count, name, "has gaps or overlaps");
  return {static_cast<const uint8_t*>(tensor.data_ptr()), count * tensor.element_size()};
}

inline Bytes part_of(Bytes memory, Range range, const char* name) {
  expect(fits(range.offset, range.size, memory.size()), name, "points outside its memory");
  return memory.subspan(range.offset, range.size);
}

// Each ends in a zero byte.
inline std::vector<const char*> strings_in(const Tensor& packed, const char* name) {
  const std::span<const char> text = span_of<const char>(packed, name);
  expect(text.empty() || text.back() == 0, name, "does not end in a zero byte");
  std::vector<const char*> strings;
  for (size_t at = 0; at < text.size(); at += std::strlen(&text[at]) + 1) {
    strings.push_back(&text[at]);
  }
  return strings;
}

// The fields of records, end to end.
template <class Record>
std::vector<int64_t> fields_of(const std::vector<Record>& records) {
  std::vector<int64_t> fields(records.size() * sizeof(Record) / sizeof(int64_t));
  if (!records.empty()) std::memcpy(fields.data(), records.data(), records.size() * sizeof(Record));
  return fields;
}

template <class Container>
Tensor bytes_of(const Container& items) {
  const auto bytes = std::as_bytes(std::span(items));
  Tensor tensor = torch::stable::empty({int64_t(bytes.size())}, ScalarType::Byte, std::nullopt,
                                       torch::stable::Device(torch::headeronly::DeviceType::CPU));
  std::ranges::copy(bytes, static_cast<std::byte*>(tensor.data_ptr()));
  return tensor;
}

}  // namespace torchdali::bindings
