#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "sievemm/tensor.hpp"
#include "verify/shared.hpp"
#include "verify/tally.hpp"

namespace sievemm::verifier {

/// How each output was made.
struct Account {
  std::int64_t k = 0;
  std::string_view manner;  ///< of summing
  bool has_epilogue = false;
  bool rounds_early = false;
};

/// One sentence on why the worst element's error is or is not rounding.
std::string explain(const Tally& tally, const TensorView& y, const Account& account);

std::string explain(SharedError shared, DType y, const Account& account);

}  // namespace sievemm::verifier
