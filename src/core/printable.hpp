// A name from a file may hold anything. Printed as it is, it could forge a line or command the terminal.
#pragma once

#include <string>
#include <string_view>

namespace sievemm {

/// Writes control characters, invisible ones and bytes that are not UTF-8 as \n, \x9b or \u202e. Quotes and backslashes
/// stay, so a second call changes nothing.
std::string printable(std::string_view text);

/// The same, but line ends stay. Names in the text must be printable already.
std::string printable_lines(std::string_view text);

}  // namespace sievemm
