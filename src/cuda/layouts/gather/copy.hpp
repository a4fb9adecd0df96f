#pragma once

#include <memory>

#include "core/archive.hpp"
#include "cuda/layouts/gather/packer.hpp"
#include "sievemm/weight.hpp"

namespace sievemm::gpu {

/// A matrix with one set of cuts, in the layout of tile.hpp, in a GPU's memory.
class GatherCopy {
 public:
  GatherCopy(gather_packer::Packed packed, Device device, const Allocator& allocator, Stream stream);

  GatherCopy clone(const Allocator& allocator) const;
  /// Writes it, or becomes what is read.
  void pass_through(Archive& archive);
  gather_packer::Packed on_host(Stream stream) const;

  std::int64_t bytes() const { return bytes_; }
  const gather_packer::Outline& outline() const { return outline_; }
  /// With the arrays filled in, for that many blocks to a band.
  kernels::gather::Arguments arguments(std::uint32_t parts) const;

 private:
  /// The memory holds the steps, the shares, the tiles and the carries, in this order. Calls visit(a vector's bytes,
  /// its place).
  template <class Visit>
  void for_each_array(gather_packer::Packed& packed, const Visit& visit) const;

  Device device_;
  gather_packer::Outline outline_;
  std::int64_t steps_;
  std::int64_t shares_;
  std::int64_t tiles_;
  std::int64_t bytes_;
  std::shared_ptr<void> memory_;
};

}  // namespace sievemm::gpu
