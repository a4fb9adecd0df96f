// The numbers in the layouts' costs. They have names so that `sievemm fit` can fit them again.
#pragma once

#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "sievemm/layout.hpp"

namespace sievemm::plan {

struct Rate {
  std::string_view name;
  double value;
};

/// What a fit is trying in place of some layouts' own.
using TrialRates = std::map<Layout, std::vector<Rate>>;

/// One layout's.
class Rates {
 public:
  /// `trial` may be null.
  Rates(Layout layout, const TrialRates* trial);

  /// Throws SystemError for a name that the layout's rates.hpp lacks.
  double operator[](std::string_view name) const;

  /// Those whose names start so, by the rest of their names.
  Rates prefixed(std::string_view prefix) const;

 private:
  std::span<const Rate> list_;
  std::string_view prefix_;
};

}  // namespace sievemm::plan
