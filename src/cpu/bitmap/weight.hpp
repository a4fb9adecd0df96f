#pragma once

#include <memory>

#include "core/backend.hpp"
#include "sievemm/matrix.hpp"
#include "sievemm/pattern.hpp"

namespace sievemm::cpu_backend {

/// Packs a host matrix of an operand type, in any stored form, without expanding it as a whole.
std::unique_ptr<PackedWeight> pack_bitmap(const Matrix& matrix);

/// The CPU has no sparse instructions, so this is the bitmap too. The pass that packs also checks: the result is null
/// if the matrix breaks the pattern.
std::unique_ptr<PackedWeight> pack_two_of_four(const Matrix& matrix, Pattern pattern);

/// From what PackedWeight::save() wrote.
std::unique_ptr<PackedWeight> restore_bitmap(Archive& archive);

}  // namespace sievemm::cpu_backend
