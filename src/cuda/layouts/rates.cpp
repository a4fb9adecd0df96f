#include "cuda/layouts/rates.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "cuda/layouts/ops.hpp"

namespace sievemm::plan {

Rates::Rates(Layout layout, const TrialRates* trial)
    : list_(trial != nullptr && trial->contains(layout) ? trial->at(layout) : gpu::ops_of(layout).rates) {}

double Rates::operator[](std::string_view name) const {
  const auto found = std::ranges::find(list_, name, &Rate::name);
  if (found == list_.end()) fail("A layout's costs need the rate {}. Add it to that layout's rates.hpp.", name);
  return found->value;
}

}  // namespace sievemm::plan
