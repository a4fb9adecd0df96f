#pragma once

#include "api/weight_state.hpp"
#include "sievemm/bare.hpp"

namespace sievemm {

/// Its matrices hold no memory, only their distances from the start of a buffer.
WeightData describe_bare(const BareWeight& weight);

/// Refuses a buffer that can't be that of such weights.
void check_bare_buffer(const TensorView& buffer, std::int64_t bytes, Device device);

}  // namespace sievemm
