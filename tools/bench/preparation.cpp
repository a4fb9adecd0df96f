// The steps that come before a product: prune, check and pack. The last two return their results to the host, so no
// graph can hold them, and all three are timed by the wall clock.
#include "bench/preparation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "bench/providers.hpp"
#include "core/element.hpp"
#include "core/parallel.hpp"
#include "sievemm/prune.hpp"

namespace sievemm::bench {
namespace {

constexpr std::int64_t kTokens = 16;  // that a packed weight is tried on

/// Whether a group of a host matrix is the strip pruning of another's, straight from the definition.
bool is_stripped(const Tensor& dense, const Tensor& pruned, std::int64_t first, std::int64_t width, int kept) {
  const int bits = bit_width(dense.dtype);
  std::array<double, 4> sizes{};
  for (int i = 0; i < width; ++i) sizes[i] = std::abs(decode(dense.dtype, load_bits(dense.data, bits, first + i)));
  for (int i = 0; i < width; ++i) {
    int ahead = 0;
    for (int j = 0; j < width; ++j) ahead += sizes[j] > sizes[i] || (sizes[j] == sizes[i] && j < i) ? 1 : 0;
    const std::uint64_t expected = ahead < kept ? load_bits(dense.data, bits, first + i) : 0;
    if (load_bits(pruned.data, bits, first + i) != expected) return false;
  }
  return true;
}

std::int64_t mispruned_groups(const Tensor& dense, const Tensor& pruned, int group) {
  const std::int64_t columns = dense.shape[1];
  std::int64_t faults = 0;
#pragma omp parallel for reduction(+ : faults) num_threads(team_if())
  for (std::int64_t row = 0; row < dense.shape[0]; ++row) {
    for (std::int64_t column = 0; column < columns; column += group) {
      const std::int64_t width = std::min<std::int64_t>(group, columns - column);
      faults += is_stripped(dense, pruned, row * columns + column, width, group / 2) ? 0 : 1;
    }
  }
  return faults;
}

/// Hands out a block that nothing else holds, and asks the driver only if there is none.
Allocator reusing(const std::shared_ptr<std::vector<Tensor>>& blocks) {
  return [blocks](std::size_t bytes, Device device) {
    const Shape shape{static_cast<std::int64_t>(bytes)};
    const auto found = std::ranges::find_if(
        *blocks, [&](const Tensor& block) { return block.shape == shape && block.owner.use_count() == 1; });
    const Tensor& block = found != blocks->end() ? *found : blocks->emplace_back(empty(DType::u8, shape, device));
    return std::shared_ptr<void>(block.owner, block.data);
  };
}

class Steps {
 public:
  Steps(const Layer& layer, const Sweep& sweep)
      : sweep_(sweep),
        problem_{layer.m, layer.k, 0, sweep.types},
        pattern_(layer.pattern.value()),
        sparsity_(layer.sparsity),
        bytes_(byte_size(sweep.types.operands, layer.m * layer.k)),
        rotation_(bytes_) {
    const Shape shape{layer.m, layer.k};
    for (std::int64_t copy = 0; copy < rotation_.copies; ++copy) {
      dense_.push_back(random_tensor(sweep.types.operands, shape, sweep.device, Seed::weights));
      sparse_.push_back(random_tensor(sweep.types.operands, shape, sweep.device, Seed::weights, sparsity_, pattern_));
    }
  }

  Entry pruning() const {
    const Tensor result = empty(problem_.types.operands, {problem_.m, problem_.k}, sweep_.device);
    const auto launch = [this, result](std::int64_t copy, Stream stream) {
      prune_into(dense_[copy], result, pattern_, PruneMethod::strip, stream);
      synchronize(sweep_.device, stream);
    };
    const auto judge = [this, result] {
      const std::int64_t faults =
          mispruned_groups(copy_to(dense_[0], cpu()), copy_to(result, cpu()), group_size(pattern_));
      return wrong_unless(faults == 0, fmt::format("{} groups are not what strip pruning leaves.", faults));
    };
    return {row(Operation::prune, "prune_into, strip", 2 * bytes_), {{launch, rotation_, {result}}}, judge};
  }

  Entry checking() const {
    const auto result = std::make_shared<PatternCheck>();
    const auto launch = [this, result](std::int64_t copy, Stream stream) {
      *result = check(sparse_[copy], pattern_, stream);
    };
    const auto judge = [this, result] {
      const std::int64_t group = group_size(pattern_);
      const std::int64_t violating = problem_.m * ((problem_.k + group / 2 - 1) / group);
      const std::int64_t found = check(dense_[0], pattern_).violations;
      return wrong_unless(result->ok() && found == violating,
                          fmt::format("It found {} violations in a matrix with none, and {} in one with {}.",
                                      result->violations, found, violating));
    };
    return {row(Operation::check, "check", bytes_), {{launch, rotation_, {}}}, judge};
  }

  Entry packing() const {
    const auto blocks = std::make_shared<std::vector<Tensor>>();
    const WeightOptions options{.layout = sweep_.layout == Layout::automatic ? Layout::two_of_four : sweep_.layout,
                                .precision = problem_.types.precision,
                                .allocator = reusing(blocks)};
    const auto weight = std::make_shared<std::optional<Weight>>(std::in_place, sparse_[0], options);
    const auto launch = [this, weight, options](std::int64_t copy, Stream) { weight->emplace(sparse_[copy], options); };
    std::vector<Tensor> outputs;  // borrowed, as the allocator counts a block's owners
    for (const Tensor& block : *blocks) outputs.emplace_back(MutableTensorView(block));
    Row packed = row(Operation::pack, "Weight", bytes_ + (*weight)->bytes());
    packed.layout = name((*weight)->layout());
    return {packed, {{launch, rotation_, outputs}}, [this, weight] {
              return judge_packed(weight->value(), sparse_[0], sweep_);
            }};
  }

 private:
  Row row(Operation operation, const char* call, std::int64_t bytes) const {
    return {.provider = kOwnProvider,
            .operation = operation,
            .problem = problem_,
            .sparsity = sparsity_,
            .layout = "dense",
            .kernel = fmt::format("{}, {}", call, name(pattern_)),
            .weight_bytes = bytes_,
            .bytes = bytes};
  }

  const Sweep& sweep_;
  Problem problem_;
  Pattern pattern_;
  double sparsity_;
  std::int64_t bytes_;
  Rotation rotation_;
  std::vector<Tensor> dense_;
  std::vector<Tensor> sparse_;
};

void run_pattern_steps(const Layer& layer, const Sweep& sweep, Timer& timer, const RowSink& report) {
  const Steps steps(layer, sweep);
  std::array entries{steps.pruning(), steps.checking(), steps.packing()};
  race(entries, timer, sweep.turns);
  for (Entry& entry : entries) {
    entry.row.problem.types = sweep.types;
    report(entry.row);
  }
}

}  // namespace

Judgement wrong_unless(bool right, std::string explanation) {
  return {{.verdict = right ? Verdict::ok : Verdict::wrong, .exact = true, .explanation = std::move(explanation)}};
}

Judgement judge_packed(const Weight& weight, const Matrix& matrix, const Sweep& sweep) {
  const Problem problem{matrix.rows(), matrix.columns(), kTokens, sweep.types};
  const Inputs inputs(problem, sweep.device);
  const Tensor y = empty(problem.types.output, {kTokens, problem.m}, sweep.device);
  matmul(weight, inputs.x, y, inputs.run);
  return {reference_of({&matrix, 1}, inputs, problem, sweep).judge(y), problem.types.precision};
}

void run_preparation(const Sweep& sweep, Timer& timer, const RowSink& report, const StepSink& announce) {
  // Steps holds about as much as three cases do.
  for (const Case& layers : sweep.cases) require_room(std::array{layers, layers, layers}, sweep);
  for (const Case& layers : sweep.cases) {
    announce(to_string({layers.front().m, layers.front().k}));
    run_pattern_steps(layers.front(), sweep, timer, report);
    if (!sweep.device.is_cuda()) run_host_steps(layers.front(), sweep, timer, report);
  }
}

}  // namespace sievemm::bench
