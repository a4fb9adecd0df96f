#include "cli/parse.hpp"

#include <cmath>
#include <string>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace sievemm::cli {

std::int64_t parse_integer(std::string_view text, std::int64_t lowest, std::int64_t highest) {
  const std::optional<std::int64_t> number = parse_number<std::int64_t>(trim(text));
  if (number && *number > highest) refuse("{} is past the limit of {}.", *number, highest);
  if (!number || *number < lowest) refuse("'{}' is not a whole number from {} up.", text, lowest);
  return *number;
}

int parse_positive(std::string_view text) {
  return static_cast<int>(parse_integer(text, 1, std::numeric_limits<int>::max()));
}

std::vector<std::int64_t> parse_sizes(std::string_view text) {
  constexpr std::int64_t kMaxSizes = 1 << 16;
  std::vector<std::int64_t> sizes;
  for (const std::string_view item : split(text, ',')) {
    const std::vector<std::string_view> parts = split(item, ':');
    if (parts.size() > 3) refuse("'{}' is not a range. Write START:END:STEP, such as 1024:4096:512.", item);
    const std::int64_t start = parse_positive(parts[0]);
    const std::int64_t end = parts.size() > 1 ? parse_positive(parts[1]) : start;
    const std::int64_t step = parts.size() > 2 ? parse_positive(parts[2]) : 1;
    if (end < start) refuse("The range '{}' ends before it starts. Write START:END:STEP.", item);
    if (std::ssize(sizes) + (end - start) / step >= kMaxSizes) {
      refuse("With '{}' the list has over {} values, which is the limit. Take a longer step.", item, kMaxSizes);
    }
    for (std::int64_t size = start; size <= end; size += step) sizes.push_back(size);
  }
  return sizes;
}

int parse_threads(std::string_view text) {
  constexpr int kMaxThreads = 1024;
  return static_cast<int>(parse_integer(text, 1, kMaxThreads));
}

std::optional<float> parse_float(std::string_view text) {
  const std::string_view word = trim(text);
  const bool has_plus = word.starts_with('+') && !word.starts_with("+-");
  const std::optional<double> number = parse_number<double>(word.substr(has_plus ? 1 : 0));
  if (!number) return std::nullopt;
  const auto rounded = static_cast<float>(*number);
  if (std::isinf(rounded) != std::isinf(*number) || (rounded == 0) != (*number == 0)) {
    refuse("{} does not fit f32, in which the terms are computed. Keep its magnitude from 1e-45 to 3e38.", word);
  }
  return rounded;
}

double parse_tolerance(std::string_view text) {
  const std::optional<float> number = parse_float(text);
  if (!number || !std::isfinite(*number) || *number < 0) refuse("'{}' is not a number from 0 up, such as 0.05.", text);
  return *number;
}

double parse_sparsity(std::string_view text) {
  std::string number(trim(text));
  // Dividing by 100 would round a second time, and 0.7% would differ from 0.007.
  if (number.ends_with('%')) number = std::string(trim(number.substr(0, number.size() - 1))) + "e-2";
  const std::optional<double> sparsity = parse_number<double>(number);
  if (!sparsity || std::isnan(*sparsity) || *sparsity < 0 || *sparsity > 1) {
    refuse("'{}' is not a sparsity. Give a fraction from 0 to 1, such as 0.7, or a percentage, such as 70%.", text);
  }
  return *sparsity;
}

std::optional<Device> parse_device(std::string_view text) {
  constexpr std::string_view kNumbered = "cuda:";
  const std::string word = lower_case(trim(text));
  if (word == "auto") return std::nullopt;
  if (word == "cpu") return cpu();
  if (word == "cuda") return cuda();
  if (word.starts_with(kNumbered)) {
    if (const auto index = parse_number<int>(word.substr(kNumbered.size())); index && *index >= 0) return cuda(*index);
  }
  refuse("'{}' is not a device. Choose auto, cpu, cuda or cuda:N.", text);
}

Device parse_gpu(std::string_view text) {
  const Device device = parse_device(text).value_or(cuda());
  if (!device.is_cuda()) refuse("The CPU has nothing to tune. Choose cuda or cuda:N.");
  return device;
}

TileShape parse_tile(std::string_view text) {
  const std::string word = lower_case(text);
  const std::vector<std::string_view> sizes = split(word, 'x');
  if (sizes.size() != 3) refuse("'{}' is not a tile shape. Write MxNxK, such as 128x16x256.", text);
  return {parse_positive(sizes[0]), parse_positive(sizes[1]), parse_positive(sizes[2])};
}

}  // namespace sievemm::cli
