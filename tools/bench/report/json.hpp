// What reports in JSON and CSV share.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

namespace sievemm::bench {

using Json = nlohmann::ordered_json;

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

inline Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

/// A list of objects that have the same keys, with a column for each key.
std::string csv_of(const Json& records);

}  // namespace sievemm::bench
