#include "io/json_text.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "core/fail.hpp"
#include "core/printable.hpp"

namespace sievemm::io {
namespace {

constexpr std::size_t kMaxBytes = 100'000'000;
constexpr int kMaxNesting = 64;
constexpr auto kPythonWords = std::to_array<std::string_view>({"-Infinity", "Infinity", "NaN"});
constexpr std::string_view kDisguise = R"("\u0000sievemm:)";

/// Calls `visit(index)` for each character outside strings. It returns how many more of them it took.
template <class Visit>
void outside_strings(std::string_view text, const Visit& visit) {
  bool in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\\') {
      ++i;
    } else if (text[i] == '"') {
      in_string = !in_string;
    } else if (!in_string) {
      i += visit(i);
    }
  }
}

std::string with_words_disguised(std::string_view text) {
  std::string result;
  std::size_t copied = 0;
  outside_strings(text, [&](std::size_t i) -> std::size_t {
    const auto* word =
        std::ranges::find_if(kPythonWords, [&](auto known) { return text.substr(i).starts_with(known); });
    if (word == kPythonWords.end()) return 0;
    result += fmt::format("{}{}{}\"", text.substr(copied, i - copied), kDisguise, *word);
    copied = i + word->size();
    return word->size() - 1;
  });
  return result.append(text.substr(copied));
}

/// Only a whole value is a disguise, and not a key or a part of a string. In indented text a space comes before it.
std::string with_word_restored(std::string_view text, std::string_view word) {
  const std::string disguised = fmt::format(" {}{}\"", kDisguise, word);
  std::string result;
  for (std::size_t i = text.find(disguised); i != std::string_view::npos; i = text.find(disguised)) {
    const bool is_key = text[i + disguised.size()] == ':';
    result.append(text.substr(0, i)).append(is_key ? disguised : fmt::format(" {}", word));
    text.remove_prefix(i + disguised.size());
  }
  return result.append(text);
}

void require_within_limits(std::string_view text, std::string_view subject) {
  if (text.size() > kMaxBytes) refuse("{} has {} bytes, past the limit of {}.", subject, text.size(), kMaxBytes);
  require_shallow(text, kMaxNesting, subject);
}

}  // namespace

bool is_utf8(const std::string& text) {
  const auto with = [json = Json(text)](Json::error_handler_t handler) { return json.dump(-1, ' ', false, handler); };
  return with(Json::error_handler_t::replace) == with(Json::error_handler_t::ignore);
}

std::string as_utf8(const std::string& text) { return is_utf8(text) ? text : printable(text); }

void require_shallow(std::string_view text, int limit, std::string_view subject) {
  int depth = 0;
  outside_strings(text, [&](std::size_t i) -> std::size_t {
    if (text[i] == '[' || text[i] == '{') ++depth;
    if (text[i] == ']' || text[i] == '}') --depth;
    if (depth > limit) refuse("{} nests deeper than the limit of {} levels.", subject, limit);
    return 0;
  });
}

Json parse_python_object(std::string_view text) {
  require_within_limits(text, "It");
  // The parser takes a NUL for the end of the text.
  if (text.find('\0') != std::string_view::npos) refuse("It holds NUL bytes, as UTF-16 does. Save it as UTF-8.");
  try {
    Json object = Json::parse(with_words_disguised(text));
    if (!object.is_object()) refuse("It must hold a JSON object, in braces.");
    return object;
  } catch (const Json::exception& error) {
    const std::string_view reason = error.what();
    refuse("It is not valid JSON: {:.200}.", reason.substr(reason.find(' ') + 1));
  }
}

const Json& member(const Json& object, const char* key) {
  static const Json absent;
  const auto found = object.find(key);
  return found != object.end() ? *found : absent;
}

std::string text_of(const Json& value) { return value.is_string() ? value.get<std::string>() : ""; }

std::string python_text(const Json& object) {
  std::string text = object.dump(2, ' ', false, Json::error_handler_t::replace);
  for (const std::string_view word : kPythonWords) text = with_word_restored(text, word);
  require_within_limits(text += '\n', "Rewritten, it");
  return text;
}

}  // namespace sievemm::io
