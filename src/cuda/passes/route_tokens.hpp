#pragma once

#include <vector>

#include "core/routing.hpp"
#include "cuda/jit/kernel.hpp"
#include "sievemm/dtype.hpp"

namespace sievemm::gpu {

/// The launches before and after the two products of a layer of experts, for tokens of one type.
class RouteTokens {
 public:
  /// Compiles; the rest only launches.
  RouteTokens(Device device, DType dtype);

  static std::vector<KernelSource> sources(DType dtype);

  /// Writes the ends, the places and the sorted tokens.
  void sort(const Routing& job, Stream stream) const;
  /// Writes Y.
  void combine(const Routing& job, Stream stream) const;

 private:
  bool is_aligned(const Routing& job, const void* rows, std::int64_t pitch) const;

  Kernel sort_;
  Kernel combine_;
  int packet_elements_;
  std::int64_t multiprocessors_;
  bool pdl_;
};

}  // namespace sievemm::gpu
