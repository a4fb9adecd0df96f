#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace sievemm::io {

using Json = nlohmann::json;

/// JSON holds no other text.
bool is_utf8(const std::string& text);
/// The text itself if it is UTF-8, and else with escapes such as \xe9.
std::string as_utf8(const std::string& text);

/// To be called before parsing, which would build every level. `subject` starts the message.
void require_shallow(std::string_view text, int limit, std::string_view subject);

/// One object as Python writes it, which includes NaN and Infinity. Those become strings that python_text() restores.
Json parse_python_object(std::string_view text);

/// Null if there is none, or `object` is no object.
const Json& member(const Json& object, const char* key);
/// Empty unless it is a string.
std::string text_of(const Json& value);

/// Indented, and sorted by key, as transformers writes it. Refuses what parse_python_object() would.
std::string python_text(const Json& object);

}  // namespace sievemm::io
