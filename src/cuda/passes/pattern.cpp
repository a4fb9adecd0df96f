#include "cuda/passes/pattern.hpp"

#include <algorithm>
#include <numeric>

#include "core/arithmetic.hpp"
#include "cuda/passes/dense_pass.hpp"
#include "cuda/runtime/allocation.hpp"
#include "sievemm/memory.hpp"
#include "sparsity/elements.hpp"
#include "sparsity/magnitude.hpp"

namespace sievemm::gpu {
namespace {

using kernels::CutMatrix;
using kernels::kPatternThreads;
using kernels::kRunColumns;
using kernels::ViolatingGroup;

KernelSource pruner(DType dtype, PruneMethod method) {
  return {"cuda/device/passes/pattern_prune.cuh",
          instance(method == PruneMethod::strip ? "prune_strips" : "prune_tiles", dtype)};
}
KernelSource narrower() { return {"cuda/device/passes/narrow_elements.cuh", "sievemm::kernels::narrow_elements"}; }
KernelSource counter(DType dtype) {
  return {"cuda/device/passes/pattern_check.cuh", instance("count_violations", dtype)};
}
KernelSource flagger(DType dtype) {
  return {"cuda/device/passes/pattern_check.cuh", instance("flag_violations", dtype)};
}
KernelSource lister(DType dtype) {
  return {"cuda/device/passes/pattern_check.cuh", instance("list_violations", dtype)};
}
KernelSource surveyor(DType dtype) { return {"cuda/device/passes/pattern_check.cuh", instance("survey_tiles", dtype)}; }

/// Writes a Word for each element.
template <class Word>
void prune_words(const TensorView& matrix, kernels::Destination result, Pattern pattern, PruneMethod method,
                 Stream stream) {
  const int size = group_size(pattern);
  const CutMatrix pieces =
      method == PruneMethod::strip ? cut(matrix, pattern, 1, kRunColumns<Word>) : cut(matrix, pattern, size, size);
  Kernel(matrix.device, pruner(matrix.dtype, method))
      .launch(threads_for(pieces.pieces, matrix.device), stream, pieces, magnitude_of<Word>(matrix.dtype), result);
}

template <class T>
std::vector<T> download(const StreamMemory& memory, std::int64_t count, Device device, Stream stream) {
  std::vector<T> items(count);
  const Shape bytes{count * std::int64_t{sizeof(T)}};
  copy({memory.data(), DType::u8, bytes, device}, {items.data(), DType::u8, bytes}, stream);
  return items;
}

/// Each block counts the violations in its share of the matrix, so no sum depends on the order of blocks.
template <class Word>
class Checker {
 public:
  Checker(const TensorView& matrix, Pattern pattern, Stream stream)
      : device_(matrix.device),
        dtype_(matrix.dtype),
        stream_(stream),
        matrix_(cut(matrix, pattern, 1, kRunColumns<Word>)),
        nonzero_bits_(static_cast<Word>(element_format(dtype_).nonzero_bits())),
        launch_(threads_for(matrix_.pieces, device_)),
        share_(ceil_div(matrix_.pieces, launch_.grid[0] * kPatternThreads) * kPatternThreads) {}

  std::vector<std::int64_t> count_by_share() const {
    const Kernel kernel(device_, counter(dtype_));
    const StreamMemory counts(launch_.grid[0] * sizeof(std::int64_t), device_, stream_);
    kernel.launch(launch_, stream_, matrix_, nonzero_bits_, share_, counts.data());
    return download<std::int64_t>(counts, launch_.grid[0], device_, stream_);
  }

  std::vector<ViolatingGroup> list_first(const std::vector<std::int64_t>& counts) const {
    const Kernel kernel(device_, lister(dtype_));
    const StreamMemory list(PatternCheck::kListed * sizeof(ViolatingGroup), device_, stream_);
    int listed = 0;
    for (std::int64_t block = 0; block < std::ssize(counts); ++block) {
      const auto wanted = static_cast<int>(std::min<std::int64_t>(counts[block], PatternCheck::kListed - listed));
      if (wanted == 0) continue;
      kernel.launch({.threads = kernels::kWarpThreads}, stream_, matrix_, nonzero_bits_, block * share_, wanted,
                    static_cast<ViolatingGroup*>(list.data()) + listed);
      listed += wanted;
    }
    return download<ViolatingGroup>(list, listed, device_, stream_);
  }

 private:
  Device device_;
  DType dtype_;
  Stream stream_;
  CutMatrix matrix_;
  Word nonzero_bits_;
  LaunchShape launch_;
  std::int64_t share_;
};

}  // namespace

void prune_pattern(const TensorView& matrix, const MutableTensorView& result, Pattern pattern, PruneMethod method,
                   Stream stream) {
  const int bits = bit_width(matrix.dtype);
  // Threads can't store side by side in a byte, so narrow elements first get one each.
  const StreamMemory bytes(bits < 8 ? matrix.size() : 0, matrix.device, stream);
  const kernels::Destination words{bits < 8 ? bytes.data() : result.data, result.strides[0], result.strides[1]};
  with_elements(matrix.dtype,
                [&]<class E>(E) { prune_words<typename E::Word>(matrix, words, pattern, method, stream); });
  if (bits >= 8) return;
  Kernel(matrix.device, narrower())
      .launch(threads_for(byte_size(matrix.dtype, matrix.size()), matrix.device), stream, bytes.data(), matrix.size(),
              bits, result.data);
}

PatternCheck check_pattern(const TensorView& matrix, Pattern pattern, Stream stream) {
  return with_elements(matrix.dtype, [&]<class E>(E) {
    const Checker<typename E::Word> checker(matrix, pattern, stream);
    const std::vector<std::int64_t> counts = checker.count_by_share();
    const std::int64_t size = group_size(pattern);
    const std::int64_t columns = matrix.shape[1];
    PatternCheck result = {
        pattern, matrix.shape[0] * ceil_div(columns, size), std::reduce(counts.begin(), counts.end()), {}};
    if (result.ok()) return result;
    for (const auto& [row, column, nonzeros] : checker.list_first(counts)) {
      result.first.push_back({row, column, static_cast<int>(std::min(size, columns - column)), nonzeros});
    }
    return result;
  });
}

void flag_violations(std::span<const TensorView> matrices, Pattern pattern, int* flag, Stream stream) {
  const DeviceScope scope(matrices[0].device, stream);
  check(driver().cuMemsetD8Async(flag, 0, sizeof *flag, stream), "clear memory");
  const Kernel kernel(matrices[0].device, flagger(matrices[0].dtype));
  for (const TensorView& matrix : matrices) {
    with_elements(matrix.dtype, [&]<class E>(E) {
      using Word = typename E::Word;
      const CutMatrix runs = cut(matrix, pattern, 1, kRunColumns<Word>);
      kernel.launch(threads_for(runs.pieces, matrix.device), stream, runs,
                    static_cast<Word>(element_format(matrix.dtype).nonzero_bits()), flag);
    });
  }
}

Survey survey(const TensorView& matrix, Pattern pattern, int tile_columns, Stream stream) {
  static_assert(kSurveyTileRows == kernels::kWarpgroupRows);
  const Kernel kernel(matrix.device, surveyor(matrix.dtype));
  const CutMatrix tiles = cut(matrix, pattern, kSurveyTileRows, tile_columns);
  const kernels::Census census = take_census(matrix.device, stream, [&](void* tally) {
    with_elements(matrix.dtype, [&]<class E>(E) {
      using Word = typename E::Word;
      kernel.launch(threads_for(tiles.pieces * kernels::kWarpThreads, matrix.device), stream, tiles,
                    static_cast<Word>(element_format(matrix.dtype).nonzero_bits()), tile_columns / kRunColumns<Word>,
                    tally);
    });
  });
  return {static_cast<std::int64_t>(census.nonzeros), static_cast<std::int64_t>(census.violating_tiles),
          static_cast<std::int64_t>(census.strays)};
}

std::vector<KernelSource> pattern_sources(DType dtype) {
  std::vector sources{pruner(dtype, PruneMethod::strip),
                      pruner(dtype, PruneMethod::tile),
                      counter(dtype),
                      flagger(dtype),
                      lister(dtype),
                      surveyor(dtype)};
  if (bit_width(dtype) < 8) sources.push_back(narrower());
  return sources;
}

}  // namespace sievemm::gpu
