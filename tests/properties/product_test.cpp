// The exact test on random shapes, strides, types, masks, stored forms, batches, plans and epilogues.
#include "api/support.hpp"
#include "api/tiles.hpp"
#include "properties/on_layout.hpp"
#include "properties/random_terms.hpp"

namespace sievemm::testing {
namespace {

/// Seeds in a row that share what decides a GPU's kernel, since each new kernel takes a second or two to compile.
constexpr std::uint64_t kSeedsPerKernel = 12;
constexpr std::int64_t kMaxWeights = 150'000;
constexpr std::int64_t kMaxProducts = 8'000'000;

struct Kind {
  DType dtype;
  Precision precision;
  PlanOptions plan;
};

struct Sizes {
  std::optional<std::int64_t> batch;
  Shape tokens;  ///< the dimensions between the batch and k
  std::int64_t m = 0;
  std::int64_t k = 0;

  Shape with_batch(Shape shape) const {
    if (batch) shape.insert(shape.begin(), *batch);
    return shape;
  }
  Shape ending_in(std::int64_t last) const {
    Shape shape = with_batch(tokens);
    shape.push_back(last);
    return shape;
  }
};

Sizes draw_sizes(Draws& draws, std::int64_t most_tokens) {
  Sizes sizes;
  if (draws.one_in(4)) sizes.batch = draws.between(1, 3);
  for (std::int64_t left = most_tokens, rank = draws.pick({0, 1, 1, 1, 1, 1, 2, 3}); rank > 0; --rank) {
    sizes.tokens.push_back(draws.size(rank > 1 ? std::min<std::int64_t>(left, 4) : left));
    left /= std::max<std::int64_t>(sizes.tokens.back(), 1);
  }
  const std::int64_t weights =
      std::min(kMaxWeights, kMaxProducts / (element_count(sizes.tokens) + 1)) / sizes.batch.value_or(1);
  sizes.m = draws.size(draws.pick({70, 300, 1100}));
  sizes.k = draws.size(std::min<std::int64_t>(weights / (sizes.m + 1), 4000));
  return sizes;
}

/// X times W transposed, in row order.
std::vector<double> sums_of(const Sizes& sizes, const std::vector<double>& w, const std::vector<double>& x) {
  std::vector<double> sums(element_count(sizes.ending_in(sizes.m)));
  const std::int64_t tokens = element_count(sizes.tokens);
  for (std::int64_t i = 0; i < std::ssize(sums); ++i) {
    const std::int64_t token = i / sizes.m;
    const double* x_row = x.data() + token * sizes.k;
    sums[i] = std::transform_reduce(x_row, x_row + sizes.k,
                                    w.data() + (token / tokens * sizes.m + i % sizes.m) * sizes.k, 0.0);
  }
  return sums;
}

class RandomProducts : public OnLayout {
 protected:
  Kind draw_kind(Draws draws) const {
    const auto [dtype, precision] = draw_type(draws);
    PlanOptions plan{.tokens = draws.pick({1, 8, 16, 32, 64, 256}), .x_dtype = draws.pick(x_types(dtype))};
    if (has_tiles() && why_unsupported(cuda(), dtype, layout, precision).empty() && draws.one_in(4)) {
      std::vector<Tile> tiles = list_tiles({.dtype = dtype, .layout = layout, .precision = precision});
      std::erase_if(tiles, [](const Tile& tile) { return !tile.is_default; });
      const Tile tile = draws.pick(tiles);
      plan.block = tile.block;
      plan.warp = tile.warp;
    }
    return {dtype, precision, plan};
  }

  void expect_exact(Draws& draws, const Kind& kind) const {
    const Sizes sizes = draw_sizes(draws, kind.plan.tokens);
    const Device w_device = draws.one_in(2) ? device : cpu();
    Scattered w = scattered(draws, "W", kind.dtype, sizes.with_batch({sizes.m, sizes.k}), w_device);
    const Fill fill = draw_weights(draws, kind.dtype, kind.precision, layout == Layout::two_of_four);
    w.assign([&](std::int64_t i) {
      const int value = fill(i / sizes.k, i % sizes.k);
      return value == 0 && i % 7 == 0 ? -0.0 : value;
    });
    Scattered x = scattered(draws, "X", *kind.plan.x_dtype, sizes.ending_in(sizes.k), device);
    // With fast accumulation, sums must stay below 2^14.
    const int largest = kind.precision == Precision::fast_accumulation ? 1 : 7;
    x.assign([&](auto) { return draws.between(-largest, largest); });
    Scattered y = scattered(draws, "Y", draws.pick(output_types(kind.dtype)), sizes.ending_in(sizes.m), device);
    const RandomTerms terms(draws, y, sizes.batch.has_value());

    multiply(draws, kind, pack(draws, kind, w.view()), x.view(), y.view(), terms.options());
    const std::vector<double> sums = sums_of(sizes, w.values(), x.values());
    EXPECT_TRUE(y.holds([&](std::int64_t i) { return terms.result(sums[i], i); }));
  }

 private:
  bool has_tiles() const { return layout != Layout::automatic && layout != Layout::gather; }

  static Scattered scattered(Draws& draws, std::string_view what, DType dtype, const Shape& shape, Device where) {
    const Arrangement arrangement(draws, dtype, shape, what != "Y");
    draws.note(what, ": ", arrangement, ", on ", name(where));
    return {arrangement, where};
  }

  /// From the tensor itself, or from its matrices in any stored forms.
  Weight pack(Draws& draws, const Kind& kind, const Tensor& w) const {
    WeightOptions options{.device = device, .layout = layout, .precision = kind.precision};
    if (draws.one_in(2)) options.tokens = {kind.plan.tokens};
    if (draws.one_in(2) || w.device.is_cuda()) return Weight(w, options);
    std::vector<Matrix> matrices = matrices_of(w);
    for (Matrix& matrix : matrices) {
      matrix = to_form(matrix, draws.pick({FormKind::dense, FormKind::bitmask, FormKind::csr}));
      draws.note("stored as ", name(form_kind(matrix)));
    }
    const Weight weight = w.rank() == 2 ? Weight(matrices[0], options) : Weight(matrices, options);
    return draws.one_in(4) ? weight.clone() : weight;
  }

  void multiply(Draws& draws, const Kind& kind, const Weight& weight, const Tensor& x, const Tensor& y,
                RunOptions options) const {
    const std::int64_t tokens = element_count({x.shape.begin() + (weight.batch() ? 1 : 0), x.shape.end() - 1});
    // For fewer tokens, matmul() would take another kernel.
    if (draws.one_in(2) && 2 * tokens > kind.plan.tokens && !kind.plan.block) {
      draws.note("matmul() at precision ", static_cast<int>(kind.precision));
      return matmul(weight, x, y, options);
    }
    PlanOptions wanted = kind.plan;
    wanted.threads = draws.pick({0, 1, 2, 3, 7});
    wanted.overlap_launches = !draws.one_in(4);
    if (has_tiles() && draws.one_in(3)) wanted.split_k = draws.pick({1, 2, 3, 8, 13});
    if (has_tiles() && !check_tiles_on(device, {kind.dtype, layout, kind.precision}, wanted).ok()) {
      wanted = {.tokens = wanted.tokens, .x_dtype = wanted.x_dtype};
    }
    const Plan plan(weight, wanted);
    draws.note("a plan for ", wanted.tokens, " tokens and ", wanted.threads, " threads at precision ",
               static_cast<int>(kind.precision), ": ", plan.kernel());
    const Tensor scratch = poisoned_bytes(plan.workspace_bytes(), device);
    if (draws.one_in(2)) options.workspace = {scratch.data, plan.workspace_bytes()};
    plan.run(x, y, options);
    synchronize(device);
  }
};

TEST_P(RandomProducts, AreExact) {
  const auto stream = static_cast<std::uint64_t>(layout);
  for_each_seed((device.is_cuda() ? 10 : 20) * kSeedsPerKernel, stream, [&](Draws& draws, std::uint64_t seed) {
    expect_exact(draws, draw_kind(Draws(~(seed / kSeedsPerKernel << 8 | stream))));
  });
}

INSTANTIATE_TEST_SUITE_P(Properties, RandomProducts, OnLayout::all(), OnLayout::label);

}  // namespace
}  // namespace sievemm::testing
