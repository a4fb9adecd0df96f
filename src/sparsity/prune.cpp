// Magnitude pruning: find the smallest magnitude that survives, then copy those that reach it.
#include "sievemm/prune.hpp"

#include <omp.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/allocation.hpp"
#include "core/parallel.hpp"
#include "sievemm/forms.hpp"
#include "sparsity/nonzeros.hpp"
#include "sparsity/selection.hpp"

namespace sievemm {
namespace {

/// The index just after `ties` keys that equal the threshold. There are that many in the range.
template <class E>
std::int64_t after_ties(const Keys<E> keys, Range range, typename E::Word threshold, std::int64_t ties) {
  constexpr std::int64_t kBatch = 128;
  std::int64_t index = range.first;
  for (; ties > 0 && index + kBatch <= range.last; index += kBatch) {
    typename E::Word in_batch = 0;
    for (std::int64_t i = 0; i < kBatch; ++i) in_batch += keys[index + i] == threshold ? 1 : 0;
    if (static_cast<std::int64_t>(in_batch) >= ties) break;
    ties -= in_batch;
  }
  for (; ties > 0 && index < range.last; ++index) ties -= keys[index] == threshold ? 1 : 0;
  return index;
}

template <class E, class Survives>
void copy_if(const Keys<E> keys, const Range range, void* result, const Survives survives) {
  for (std::int64_t index = range.first; index < range.last; ++index) {
    const auto bits = E::load(keys.elements, index);
    E::store(result, index, survives(keys.magnitude.key(bits)) ? bits : 0);
  }
}

/// Copies the elements above the threshold and the first `ties` at it, and writes zeros for the rest.
template <class E>
void copy_survivors(VectorLevel level, const Keys<E>& keys, Range range, typename E::Word threshold, Ties ties,
                    void* result) {
  using Word = typename E::Word;
  with_vectors(level, [&](auto) {
    const std::int64_t cut = ties.kept == ties.all ? range.last : after_ties(keys, range, threshold, ties.kept);
    copy_if(keys, {range.first, cut}, result, [threshold](Word key) { return key >= threshold; });
    copy_if(keys, {cut, range.last}, result, [threshold](Word key) { return key > threshold; });
  });
}

/// Threads take whole scopes.
template <class E>
void prune_short_scopes(VectorLevel level, const Keys<E>& keys, std::int64_t scopes, std::int64_t length,
                        std::int64_t keep, int threads, void* result) {
  using Word = typename E::Word;
  threads = static_cast<int>(std::min<std::int64_t>(threads, scopes));
  const std::int64_t pitch = round_up(length, 128);  // so that no two threads share a cache line
  std::vector<Word> buffers(threads * pitch);
#pragma omp parallel for num_threads(team(threads))
  for (std::int64_t scope = 0; scope < scopes; ++scope) {
    const Range range{scope * length, (scope + 1) * length};
    Word* buffer = buffers.data() + omp_get_thread_num() * pitch;
    const auto [threshold, ties] = select_in_cache(level, keys, range, keep, buffer);
    copy_survivors(level, keys, range, threshold, ties, result);
  }
}

/// Threads take parts of the scope.
template <class E>
void prune_long_scope(VectorLevel level, const Keys<E>& keys, Range scope, std::int64_t keep, int threads,
                      void* result) {
  std::vector<Range> parts(threads);
  const std::int64_t share = (scope.last - scope.first) / threads;
  for (int part = 0; part < threads; ++part)
    parts[part] = {scope.first + part * share, scope.first + (part + 1) * share};
  parts.back().last = scope.last;
  const Selection<typename E::Word> selection = select_in_parts(level, keys, parts, keep);
#pragma omp parallel for num_threads(team(threads))
  for (int part = 0; part < threads; ++part) {
    copy_survivors(level, keys, parts[part], selection.threshold, selection.ties[part], result);
  }
}

template <class E>
void prune_scopes(const TensorView& source, std::int64_t length, std::int64_t keep, void* result) {
  const VectorLevel level = chosen_vector_level();
  const Keys<E> keys{source.data, magnitude_of<typename E::Word>(source.dtype)};
  const std::int64_t scopes = source.size() / length;
  const int threads = E::kWholeBytes && source.size() > kParallelWork ? omp_get_max_threads() : 1;
  if (length <= kMaxKeysInCache) return prune_short_scopes(level, keys, scopes, length, keep, threads, result);
  for (std::int64_t scope = 0; scope < scopes; ++scope) {
    prune_long_scope(level, keys, {scope * length, (scope + 1) * length}, keep, threads, result);
  }
}

}  // namespace

std::int64_t pruned_count(double sparsity, std::int64_t count) {
  if (std::isnan(sparsity) || sparsity < 0 || sparsity > 1) {
    refuse("The sparsity {} is not a fraction from 0 to 1. For 70%, give 0.7.", sparsity);
  }
  // The product can round across a whole number. The quotient rounds as the sparsity itself was rounded, so it decides.
  const auto share = [count](std::int64_t part) { return static_cast<double>(part) / static_cast<double>(count); };
  auto pruned = static_cast<std::int64_t>(sparsity * static_cast<double>(count));
  while (pruned < count && share(pruned + 1) <= sparsity) ++pruned;
  while (pruned > 0 && share(pruned) > sparsity) --pruned;
  return pruned;
}

Tensor prune(const Matrix& matrix, const PruneOptions& options) {
  require_host_numbers(matrix);
  const std::int64_t length = matrix.columns() * (options.per == PruneScope::row ? 1 : matrix.rows());
  const std::int64_t keep = length - pruned_count(options.sparsity, length);
  const Shape shape{matrix.rows(), matrix.columns()};
  if (keep == 0 || matrix.rows() == 0) return zeros(matrix.dtype(), shape);
  const ConstTensor source = to_dense(matrix);
  Tensor result = uninitialized(matrix.dtype(), shape);
  with_elements(source.dtype, [&]<class E>(E) { prune_scopes<E>(source, length, keep, result.data); });
  return result;
}

}  // namespace sievemm
