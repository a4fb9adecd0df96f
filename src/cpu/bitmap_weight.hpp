#pragma once

#include <memory>

#include "core/backend.hpp"
#include "sievemm/matrix.hpp"

namespace sievemm::cpu_backend {

/// Packs a host matrix of f16, bf16 or f32, in any stored form, without expanding it as a whole.
std::unique_ptr<PackedWeight> pack_bitmap(const Matrix& matrix);

}  // namespace sievemm::cpu_backend
