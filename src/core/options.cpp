#include "core/options.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace sievemm {
namespace {

OptionSpeller speller_in_use = nullptr;

}  // namespace

void spell_options_with(OptionSpeller speller) { speller_in_use = speller; }

std::string option(std::string_view name, std::string_view value) {
  return speller_in_use != nullptr ? speller_in_use(name, value) : fmt::format("{}={}", name, value);
}

std::string command_hint(std::string_view name, std::string_view value) {
  return speller_in_use != nullptr ? fmt::format(" ({})", speller_in_use(name, value)) : "";
}

std::string as_flag(std::string_view name, std::string_view value) {
  std::string flag(name);
  std::ranges::replace(flag, '_', '-');
  return fmt::format("--{} {}", flag, value);
}

}  // namespace sievemm
