#pragma once

#include <memory>

#include "core/backend.hpp"

namespace sievemm::cpu_backend {

/// For a quantised matrix that is no stack. It holds every code, zeros too.
std::unique_ptr<PackedWeight> pack_quantized(const Matrix& matrix);

/// From what PackedWeight::save() wrote.
std::unique_ptr<PackedWeight> restore_quantized(Archive& archive);

}  // namespace sievemm::cpu_backend
