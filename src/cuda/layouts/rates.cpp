#include "cuda/layouts/rates.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "cuda/layouts/ops.hpp"

namespace sievemm::plan {

Rates::Rates(Layout layout, const TrialRates* trial)
    : list_(trial != nullptr && trial->contains(layout) ? trial->at(layout) : gpu::ops_of(layout).rates) {}

double Rates::operator[](std::string_view name) const {
  const auto found = std::ranges::find_if(list_, [&](const Rate& rate) {
    return rate.name.starts_with(prefix_) && rate.name.substr(prefix_.size()) == name;
  });
  if (found == list_.end())
    fail("A layout's costs need the rate {}{}. Add it to that layout's rates.hpp.", prefix_, name);
  return found->value;
}

Rates Rates::prefixed(std::string_view prefix) const {
  Rates some = *this;
  some.prefix_ = prefix;
  return some;
}

}  // namespace sievemm::plan
