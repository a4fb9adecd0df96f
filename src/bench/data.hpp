// The operands that the benchmark multiplies.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "cuda/compiler.hpp"
#include "sievemm/matrix.hpp"

namespace sievemm::bench {

/// A weight matrix, described but not yet made.
struct Layer {
  std::int64_t m = 0;
  std::int64_t k = 0;
  double sparsity = 0;                ///< of a uniform random mask; a source has its own
  std::optional<Matrix> source = {};  ///< in host memory; repeated, or cut, to m x k
  bool only_mask = false;             ///< the source says where the nonzeros are, and their values are drawn
  std::string name = {};              ///< of the source
  bool with_uniform = false;          ///< also time a uniform mask as dense as the source turns out
};

enum class Seed : std::uint8_t { weights = 1, tokens = 2 };

/// Values from (-1, 1), made on the device. Each is zero with the chance `sparsity`, and never otherwise.
Tensor random_tensor(DType dtype, const Shape& shape, Device device, Seed seed, double sparsity = 0);

/// The layer's weights. Dense ones are on `device`; a source that is stored sparse and keeps its size stays as it is.
Matrix make_weights(const Layer& layer, DType dtype, Device device);

gpu::KernelSource draw_kernel();

}  // namespace sievemm::bench
