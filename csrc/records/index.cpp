#include "records/index.h"

#include <algorithm>

namespace torchdali::records {
namespace {

using Words = std::span<const std::string_view>;

constexpr size_t kMostWordsInName = 256;

bool is_space(char letter) { return letter == ' ' || letter == '\t' || letter == '\r'; }

// Calls visit(words) for each line that has any.
template <class Visit>
void each_line(std::string_view text, int64_t& number, Visit visit) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  std::vector<std::string_view> words;
  for (number = 1; !text.empty(); ++number, words.clear()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    require(line.find('\0') == line.npos, "it is not text");
    for (auto at = line.begin(); (at = std::find_if_not(at, line.end(), is_space)) != line.end();) {
      const auto end = std::find_if(at, line.end(), is_space);
      words.emplace_back(at, end);
      at = end;
    }
    if (!words.empty()) visit(Words(words));
  }
}

bool starts_component(Words words) {
  return words.size() >= 3 && decimal(words[1]) >= 0 && decimal(words[2]) >= 0;
}

void parse_sample(Words words, bool has_names, Listing& listing) {
  for (const int64_t sample = listing.samples(); !words.empty();) {
    require(starts_component(words), "expected an extension, an offset and a size");
    size_t end = 3 + has_names;
    require(end <= words.size(), "expected a name after the size");
    std::string_view name;
    if (has_names) {  // wds2idx leaves spaces in names, and a name ends in its extension.
      const auto is_last = [&](std::string_view word) { return word.ends_with(words[0]); };
      const Words rest = words.subspan(3, std::min<size_t>(words.size() - 3, kMostWordsInName));
      const auto last = std::find_if(rest.begin(), rest.end(), is_last);
      if (last != rest.end()) end += last - rest.begin();
      name = {words[3].data(), words[end - 1].data() + words[end - 1].size()};
    }
    listing.add_member({decimal(words[1]), decimal(words[2])}, sample, words[0], name);
    words = words.subspan(end);
  }
}

void parse_tar_index(std::string_view text, Listing& listing) {
  constexpr const char* kNoVersion = "expected v1.1 or v1.2, and the number of samples";
  int64_t samples = -1;
  bool has_names = false;
  each_line(text, listing.place, [&](Words words) {
    if (samples >= 0) return parse_sample(words, has_names, listing);
    has_names = words[0] == "v1.2";
    require(words.size() == 2 && (has_names || words[0] == "v1.1"), kNoVersion);
    require((samples = decimal(words[1])) >= 0, kNoVersion);
  });
  require(samples >= 0, kNoVersion);
  if (samples != listing.samples()) {
    throw Damage("it announces " + std::to_string(samples) + " samples, and has " +
                 std::to_string(listing.samples()));
  }
}

}  // namespace

void parse_index(RecordFormat format, Bytes index, Listing& listing) {
  if (format == RecordFormat::kWebdataset) return parse_tar_index(text_of(index), listing);
  each_line(text_of(index), listing.place, [&](Words words) {
    const int64_t second = words.size() == 2 ? decimal(words[1]) : -1;
    if (format == RecordFormat::kRecordio) {
      require(second >= 0, "expected a key and an offset");
      listing.extents.push_back({second, 0});
    } else {
      require(second >= 0 && decimal(words[0]) >= 0, "expected an offset and a size");
      listing.extents.push_back({decimal(words[0]), second});
    }
  });
}

}  // namespace torchdali::records
