#include "records/example.h"

namespace torchdali::records {
namespace {

constexpr const char* kMalformed = "the record is not a tf.train.Example";

enum Wire { kVarint = 0, kFixed64 = 1, kSized = 2, kFixed32 = 5 };

Bytes take(Bytes& from, uint64_t size) {
  require(size <= from.size(), kMalformed);
  const Bytes taken = from.first(size);
  from = from.subspan(size);
  return taken;
}

uint64_t take_varint(Bytes& from) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const uint8_t byte = take(from, 1)[0];
    value |= uint64_t(byte & 127) << shift;
    if (byte < 128) return value;
  }
  throw Damage(kMalformed);
}

Bytes take_value(Bytes& from, int wire) {
  if (wire == kSized) return take(from, take_varint(from));
  if (wire == kFixed32 || wire == kFixed64) return take(from, wire == kFixed32 ? 4 : 8);
  require(wire == kVarint, kMalformed);
  const Bytes before = from;
  take_varint(from);
  return before.first(before.size() - from.size());
}

// Calls visit(number, wire, value) for each field.
template <class Visit>
void each_field(Bytes message, Visit visit) {
  while (!message.empty()) {
    const uint64_t tag = take_varint(message);
    require(tag >> 3 != 0, kMalformed);
    visit(tag >> 3, int(tag & 7), take_value(message, tag & 7));
  }
}

template <class Visit>
void each_message(Bytes message, uint64_t wanted, Visit visit) {
  each_field(message, [&](uint64_t number, int wire, Bytes value) {
    if (number != wanted) return;
    require(wire == kSized, kMalformed);
    visit(value);
  });
}

// Numbers come packed or one to a field, and the bytes of the two are the same.
void add_values(Feature& feature, int wire, Bytes values) {
  std::vector<uint8_t>& numbers = feature.numbers;
  if (feature.type == ListType::kString) {
    require(wire == kSized, kMalformed);
    if (feature.count++ == 0) feature.bytes = values;
  } else if (feature.type == ListType::kFloat32) {
    require((wire == kSized || wire == kFixed32) && values.size() % 4 == 0, kMalformed);
    numbers.insert(numbers.end(), values.begin(), values.end());
    feature.count += values.size() / 4;
  } else {
    require(wire == kSized || wire == kVarint, kMalformed);
    for (; !values.empty(); ++feature.count) {
      const uint64_t value = take_varint(values);
      numbers.resize(numbers.size() + sizeof value);
      std::memcpy(&numbers[numbers.size() - sizeof value], &value, sizeof value);
    }
  }
}

void merge_feature(Feature& feature, Bytes message) {
  each_field(message, [&](uint64_t type, int wire, Bytes list) {
    if (type > uint64_t(ListType::kInt64)) return;
    require(wire == kSized, kMalformed);
    if (feature.type != ListType(type)) feature = {ListType(type), 0, {}, {}};
    each_field(list, [&](uint64_t number, int wire, Bytes values) {
      if (number == 1) add_values(feature, wire, values);
    });
  });
}

}  // namespace

std::vector<Feature> parse_example(Bytes example, std::span<const std::string_view> names) {
  std::vector<Feature> features(names.size());
  each_message(example, 1, [&](Bytes map) {
    each_message(map, 1, [&](Bytes entry) {
      std::string_view name;
      each_message(entry, 1, [&](Bytes key) { name = text_of(key); });
      for (size_t k = 0; k < names.size(); ++k) {
        if (names[k] != name) continue;
        features[k] = {ListType::kUntyped, 0, {}, {}};  // The last entry of a name counts.
        each_message(entry, 2, [&](Bytes value) { merge_feature(features[k], value); });
      }
    });
  });
  return features;
}

}  // namespace torchdali::records
