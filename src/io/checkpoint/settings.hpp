// Single settings of a config, as scripts and editors write them.
#pragma once

#include <cmath>
#include <nlohmann/json.hpp>
#include <optional>

#include "core/numbers.hpp"
#include "core/text.hpp"
#include "io/contents.hpp"
#include "io/json_text.hpp"

namespace sievemm::io {

inline std::string word_of(const Json& object, const char* key) { return lower_case(text_of(member(object, key))); }

/// For a message.
inline std::string in_quotes(const Json& value) { return excerpt(value.is_string() ? text_of(value) : value.dump()); }

/// 7 may also be 7.0 or "7".
inline std::optional<std::int64_t> as_size(const Json& value) {
  const std::string text = text_of(value);
  const double number = value.is_number() ? value.get<double>() : parse_number<double>(trim(text)).value_or(0.5);
  if (!(std::abs(number) < 0x1p53) || number != std::floor(number)) return std::nullopt;
  return static_cast<std::int64_t>(number);
}

/// Empty if it is not stated.
inline std::optional<bool> as_flag(const Json& flag) {
  if (flag.is_null()) return std::nullopt;
  return flag != false && flag != 0 && lower_case(text_of(flag)) != "false";
}

}  // namespace sievemm::io
