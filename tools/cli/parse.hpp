// The values of options. Each parser throws InputError with the text and the right spelling.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>
#include <vector>

#include "core/numbers.hpp"
#include "sievemm/device.hpp"
#include "sievemm/matmul.hpp"

namespace sievemm::cli {

std::int64_t parse_integer(std::string_view text, std::int64_t lowest,
                           std::int64_t highest = std::numeric_limits<std::int64_t>::max());

/// From 1 up, as for --stages.
int parse_positive(std::string_view text);

/// "1,8,16", where an item may also be START:END or START:END:STEP. A range includes its end.
std::vector<std::int64_t> parse_sizes(std::string_view text);

/// From 1 to 1024.
int parse_threads(std::string_view text);

/// Empty unless the text is one number, which may be inf or nan. Refuses one that f32 can't hold.
std::optional<float> parse_float(std::string_view text);

/// A finite number from 0 up.
double parse_tolerance(std::string_view text);

/// "0.7" or "70%", as a fraction.
double parse_sparsity(std::string_view text);

/// "cpu", "cuda" or "cuda:N". Empty for "auto".
std::optional<Device> parse_device(std::string_view text);

/// "cuda" or "cuda:N", for a command that tunes. The first for "auto".
Device parse_gpu(std::string_view text);

/// "MxNxK".
TileShape parse_tile(std::string_view text);

/// Makes a parser of "1,8,16" from the parser of one item.
template <class Parse>
auto list_of(Parse parse) {
  return [parse](std::string_view text) {
    std::vector<decltype(parse(text))> items;
    for (const std::string_view item : split(text, ',')) items.push_back(parse(item));
    return items;
  };
}

}  // namespace sievemm::cli
