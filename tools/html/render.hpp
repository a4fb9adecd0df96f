// The reports' pages, from Mustache templates. A page is one file, with no script and nothing to fetch.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace sievemm::html {

/// Fills templates/`name`. Strings are made printable and escaped, null is false, and a float gets one decimal.
std::string render(const std::string& name, const nlohmann::ordered_json& values);

}  // namespace sievemm::html
