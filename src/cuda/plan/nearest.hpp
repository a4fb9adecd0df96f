#pragma once

#include <string>
#include <vector>

#include "core/options.hpp"
#include "cuda/device/config.hpp"
#include "cuda/plan/target.hpp"
#include "sievemm/matmul.hpp"

namespace sievemm::plan {

/// For options that are refused: a few that are not, the nearest first. They differ only in what `asked` names, except
/// that one may add a warp, where the sm80 kernel takes a block that the sm90 one does not.
std::vector<PlanOptions> nearest_allowed(kernels::Operands operands, const PlanOptions& asked, const Target& target);

/// "128x16x256".
std::string spelled(TileShape shape);

/// The shapes and counts that the options name, such as "block=128x16x256 stages=3". Empty if they name none.
std::string as_options(const PlanOptions& options, OptionSpeller spell = option);

/// The same for a command line.
inline std::string as_flags(const PlanOptions& options) { return as_options(options, as_flag); }

}  // namespace sievemm::plan
