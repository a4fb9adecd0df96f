// The operands that the benchmark multiplies.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "cuda/jit/compiler.hpp"
#include "sievemm/matrix.hpp"
#include "sievemm/pattern.hpp"

namespace sievemm::bench {

/// A weight matrix, described but not yet made.
struct Layer {
  std::int64_t m = 0;
  std::int64_t k = 0;
  double sparsity = 0;                   ///< of a uniform random mask; a source has its own
  std::optional<Matrix> source = {};     ///< in host memory; repeated, or cut, to m x k
  bool only_mask = false;                ///< the source says where the nonzeros are, and their values are drawn
  std::string name = {};                 ///< of the source
  bool with_uniform = false;             ///< also time a uniform mask as dense as the source turns out
  std::optional<Pattern> pattern = {};   ///< a random mask has it, and a source is pruned to it
  double strays = 0;                     ///< the share of a random mask's tiles that break its pattern
  std::optional<double> pruned_to = {};  ///< a source is first pruned to this sparsity, by magnitude
};

enum class Seed : std::uint8_t { weights = 1, tokens = 2, addend = 3 };

/// Throws InputError for a type that random_tensor() lacks.
void require_drawable(DType dtype);

/// Values from (-1, 1), or s8 up to ±127, made on the device. Each is zero with the chance `sparsity`, and never
/// otherwise. With a pattern, that chance is at least a half.
Tensor random_tensor(DType dtype, const Shape& shape, Device device, Seed seed, double sparsity = 0,
                     std::optional<Pattern> pattern = {});

/// The layer's weights. Dense ones are on `device`; a source that is stored sparse and keeps its size stays as it is.
Matrix make_weights(const Layer& layer, DType dtype, Device device);

gpu::KernelSource draw_kernel();

}  // namespace sievemm::bench
