#include "cuda/layouts/gather/launcher.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/arithmetic.hpp"
#include "cuda/jit/target.hpp"
#include "cuda/launch/output.hpp"
#include "cuda/layouts/gather/weight.hpp"

namespace sievemm::gpu {
namespace {

namespace gather = kernels::gather;

KernelSource source(DType dtype, gather::Block block) {
  return {"cuda/layouts/gather/matmul.cuh",
          fmt::format(
              "sievemm::kernels::gather::matmul<sievemm::kernels::Type::{}, sievemm::kernels::gather::Block{{{}, {}}}>",
              name(dtype), block.planes, block.shares_sm)};
}

bool has_vectors(const Product& product, std::int64_t columns) {
  constexpr std::int64_t kColumns = gather::kThreadColumns;
  return product.x.column_stride == 1 && columns % kColumns == 0 &&
         (product.tokens == 1 || product.x.row_stride % kColumns == 0) &&
         reinterpret_cast<std::uintptr_t>(product.x.data) % byte_size(product.x_dtype, kColumns) == 0;
}

/// A loaded kernel serves every weight, so it reserves what the tallest band would take.
int max_shared_bytes(const plan::Target& target, gather::Block block) {
  return block.shared_bytes(target.is_hopper(), gather::max_band_rows(target.shared_bytes, target.is_hopper()));
}

}  // namespace

std::vector<KernelSource> gather_sources(DType dtype) {
  return {source(dtype, gather::kNarrow), source(dtype, gather::kWide), source(dtype, gather::kWideAndAlone)};
}

GatherLauncher::GatherLauncher(const GatherWeight& weight, const plan::GatherLaunch& launch, bool overlap_launches)
    : weight_(weight),
      launch_(launch),
      pdl_(overlap_launches && weight.problem().gpu.target.has_pdl()),
      shared_bytes_(launch.block.shared_bytes(weight.problem().gpu.target.is_hopper(),
                                              weight.copies()[launch.copy].outline().band_rows)),
      kernel_(weight.device(), source(weight.dtype(), launch.block),
              max_shared_bytes(weight.problem().gpu.target, launch.block)) {}

std::string GatherLauncher::name() const {
  return fmt::format("gather {}x{}x{}{}", weight_.copies()[launch_.copy].outline().band_rows,
                     launch_.block.planes * gather::kPlaneTokens, weight_.cuts()[launch_.copy].chunk_columns,
                     launch_.parts > 1 ? fmt::format(", split-K {} in a cluster", launch_.parts) : "");
}

void GatherLauncher::run(const Product& product, Workspace /*workspace*/, Stream stream) const {
  constexpr std::int64_t kMaxGridRows = 65535;
  const GatherCopy& copy = weight_.copies()[launch_.copy];
  gather::Arguments arguments = copy.arguments(launch_.parts);
  arguments.columns = static_cast<kernels::u32>(weight_.problem().columns);
  arguments.chunk_columns = weight_.cuts()[launch_.copy].chunk_columns;
  arguments.x = static_cast<const kernels::u16*>(product.x.data);
  arguments.x_token_stride = product.x.row_stride;
  arguments.x_column_stride = product.x.column_stride;
  arguments.x_has_vectors = has_vectors(product, arguments.columns);
  arguments.output = output_of(product, weight_.problem().rows);
  const std::int64_t width = std::int64_t{launch_.block.planes} * gather::kPlaneTokens;
  for (std::int64_t first = 0; first < product.tokens; first += kMaxGridRows * width) {
    arguments.first_token = static_cast<kernels::u32>(first);
    kernel_.launch({.grid = {copy.outline().bands * launch_.parts,
                             std::min(ceil_div(product.tokens - first, width), kMaxGridRows), 1},
                    .threads = gather::kThreads,
                    .shared_bytes = shared_bytes_,
                    .cluster = static_cast<int>(arguments.parts),
                    .pdl = pdl_},
                   stream, arguments);
  }
}

}  // namespace sievemm::gpu
