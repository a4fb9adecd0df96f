#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "core/backend.hpp"
#include "sievemm/matrix.hpp"

namespace sievemm::cpu_backend {

/// Packs a host matrix of an operand type, in any stored form.
std::unique_ptr<PackedWeight> pack_gather(const Matrix& matrix);

/// Whether such a matrix is so sparse that gather beats the bitmap, for the expected tokens if there are any.
bool prefers_gather(std::int64_t rows, std::int64_t columns, double density, std::span<const std::int64_t> tokens);

/// From what PackedWeight::save() wrote.
std::unique_ptr<PackedWeight> restore_gather(Archive& archive);

}  // namespace sievemm::cpu_backend
