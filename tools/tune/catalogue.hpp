// The one list of sievemm's kernels.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <optional>
#include "bench/peer.hpp"
#include "cuda/device/config.hpp"
#include "cuda/jit/compiler.hpp"
#include "cuda/plan/target.hpp"
#include "sievemm/matmul.hpp"
#include "sievemm/quantize.hpp"

namespace sievemm::tune {

/// What kernels are planned and compiled for.
struct Platform {
  std::string arch;  ///< as the compiler spells it
  plan::Target target;
};

/// Such as "sm_90"; or "compute_80", for a newer GPU with SIEVEMM_ARCH=sm_80.
Platform parse_platform(std::string_view text);

/// Narrows the list. What is left empty narrows nothing.
struct Wanted {
  std::vector<bench::Types> types = {};  ///< of W; only `operands`, and whether it is tf32, count
  std::vector<Layout> layouts = {};
  PlanOptions shape = {};  ///< a named shape takes the place of the default configs
  /// Quantised weights take the place of all others, and `types` are then X's. There are too many kinds to list
  /// unasked.
  std::optional<QuantizeOptions> quantization = {};
  std::optional<DType> scale_dtype = {};  ///< unless given, the format's own or X's
};

/// Each layout in each of its types, with every type of X and every precision.
std::vector<kernels::Operands> operands_of(const Wanted& wanted);

/// All that is not a product: packers, expanders, copies, prune and check, the verifier's and the benchmark's. A layout
/// narrows nothing here, as `auto` tries one packer after another.
std::vector<gpu::KernelSource> helper_kernels(const Wanted& wanted);

struct Catalogue {
  std::vector<gpu::KernelSource> kernels;  ///< each once; the products, which are the slowest to compile, first
  std::vector<std::string> refusals;       ///< why the named shape is left out for some of the operands
};

/// Throws InputError if `wanted` names a layout or a shape that leaves no product.
Catalogue catalogue(const Wanted& wanted, const plan::Target& target);

}  // namespace sievemm::tune
