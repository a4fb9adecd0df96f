// What `bench --peers` opens.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bench/bench.hpp"

namespace sievemm::cli {

/// "auto", "none" or a provider's name, in lower case.
std::string parse_peer(std::string_view text);

/// Gives the sweeps the peers that are named, which must be there, and with "auto" the others that suit some case. Each
/// of the others that is missing leaves a note.
void give_peers(const std::vector<std::string>& chosen, std::span<bench::Sweep> sweeps,
                std::vector<std::string>& notes);

}  // namespace sievemm::cli
