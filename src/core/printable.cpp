#include "core/printable.hpp"

#include <fmt/core.h>

namespace sievemm {
namespace {

std::string escaped_but_for(std::string_view kept, std::string_view text) {
  std::string result;
  for (std::size_t end = 0; end != std::string_view::npos; text.remove_prefix(end + 1)) {
    end = text.find_first_of(kept);
    const std::string quoted = fmt::format("{:?}", text.substr(0, end));
    result.append(quoted, 1, quoted.size() - 2);
    if (end != std::string_view::npos) result += text[end];
  }
  return result;
}

}  // namespace

std::string printable(std::string_view text) { return escaped_but_for("\"\\", text); }

std::string printable_lines(std::string_view text) { return escaped_but_for("\"\\\n", text); }

}  // namespace sievemm
