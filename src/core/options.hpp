// How a remedy names an option. The library uses the names of its own API, and the command has it use flags.
#pragma once

#include <string>
#include <string_view>

namespace sievemm {

using OptionSpeller = std::string (*)(std::string_view name, std::string_view value);

/// For the start of a program, before it has other threads.
void spell_options_with(OptionSpeller speller);

/// "split_k=2", or what the speller makes of it.
std::string option(std::string_view name, std::string_view value);

/// For what a program does by other means: the speller's words in parentheses, after a space. Empty without a speller.
std::string command_hint(std::string_view name, std::string_view value);

/// "--split-k 2".
std::string as_flag(std::string_view name, std::string_view value);

}  // namespace sievemm
