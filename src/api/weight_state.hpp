#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

#include "core/backend.hpp"
#include "sievemm/matmul.hpp"

namespace sievemm {

/// A packed weight with the facts that every back end shares.
struct WeightData {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  DType dtype = DType::f16;
  Device device;
  Layout layout = Layout::bitmap;
  std::shared_ptr<const PackedWeight> packed;
};

struct Weight::State : WeightData {
  explicit State(WeightData data) : WeightData(std::move(data)) {}

  /// The plans that matmul() has made, by their token count.
  mutable std::map<std::int64_t, Plan> plans;
  mutable std::mutex plans_mutex;
};

}  // namespace sievemm
