// The way of unstructured weights from a dense matrix, through a packed file, to a Weight and back. Every step takes
// fresh memory for its result, as it does for a user, so its time includes the page faults.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <limits>

#include "bench/preparation.hpp"
#include "core/element.hpp"
#include "core/parallel.hpp"
#include "io/output_file.hpp"
#include "sievemm/forms.hpp"
#include "sievemm/io.hpp"
#include "sievemm/prune.hpp"

namespace sievemm::bench {
namespace {

/// Straight from the definition, for a source without zeros: the right number survive as they were, and none is
/// smaller than one that does not.
bool keeps_largest(const Tensor& dense, const Tensor& pruned, std::int64_t length, std::int64_t keep) {
  const int bits = bit_width(dense.dtype);
  bool right = true;
#pragma omp parallel for reduction(&& : right) num_threads(team_if())
  for (std::int64_t first = 0; first < dense.size(); first += length) {
    double least_kept = std::numeric_limits<double>::infinity();
    double most_dropped = 0;
    std::int64_t kept = 0;
    for (std::int64_t index = first; index < first + length; ++index) {
      const std::uint64_t before = load_bits(dense.data, bits, index);
      const std::uint64_t after = load_bits(pruned.data, bits, index);
      const double size = std::abs(decode(dense.dtype, before));
      right = right && (after == before || after == 0);
      kept += after != 0 ? 1 : 0;
      least_kept = after != 0 ? std::min(least_kept, size) : least_kept;
      most_dropped = after != 0 ? most_dropped : std::max(most_dropped, size);
    }
    right = right && kept == keep && least_kept >= most_dropped;
  }
  return right;
}

std::int64_t stored_bytes(const Matrix& matrix) {
  const auto& [bitmask, row_offsets, values] = std::get<BitmaskForm>(matrix.form());
  return bitmask.size() + byte_size(row_offsets.dtype, row_offsets.size()) + byte_size(values.dtype, values.size());
}

/// Holds each matrix under its number. The file has lost its name on return, so no run leaves it behind.
FileReader packed_file(const std::vector<Tensor>& matrices) {
  const std::string path = std::filesystem::temp_directory_path() / (io::hidden_name() + ".safetensors");
  FileWriter writer(path);
  for (std::size_t i = 0; i < matrices.size(); ++i) writer.add_packed(std::to_string(i), matrices[i]);
  writer.commit();
  FileReader reader(path);
  std::filesystem::remove(path);
  return reader;
}

class HostSteps {
 public:
  HostSteps(const Layer& layer, const Sweep& sweep, Timer& timer, const RowSink& report)
      : layer_(layer),
        sweep_(sweep),
        timer_(timer),
        report_(report),
        bytes_(byte_size(sweep.types.operands, layer.m * layer.k)),
        rotation_(bytes_) {}

  void prune_by_magnitude() const {
    const std::vector<Tensor> dense = copies(0);
    for (const PruneScope per : {PruneScope::matrix, PruneScope::row}) {
      const std::int64_t length = per == PruneScope::row ? layer_.k : layer_.m * layer_.k;
      time(
          Operation::prune, per == PruneScope::row ? "prune, by magnitude in each row" : "prune, by magnitude",
          [&](std::int64_t copy) { return prune(dense[copy], {layer_.sparsity, per}); },
          [&](const Tensor& result, Row& row) {
            row.bytes = 2 * bytes_;
            return wrong_unless(keeps_largest(dense[0], result, length, length - pruned_count(layer_.sparsity, length)),
                                "The survivors are not the largest weights.");
          });
    }
  }

  void pack_and_load() const {
    const std::vector<Tensor> sparse = copies(layer_.sparsity);
    const WeightOptions options{.device = cpu(), .precision = sweep_.types.precision};
    const auto judge_weight = [&](std::int64_t bytes_read) {
      return [&, bytes_read](const Weight& weight, Row& row) {
        row.bytes = bytes_read + weight.bytes();
        row.layout = name(weight.layout());
        return judge_packed(weight, sparse[0], sweep_);
      };
    };
    const auto judge_dense = [&](const ConstTensor& dense) {
      return wrong_unless(std::memcmp(dense.data, sparse[0].data, bytes_) == 0, "It does not hold the matrix's bits.");
    };
    time(
        Operation::pack, "Weight, auto", [&](std::int64_t copy) { return Weight(sparse[copy], options); },
        judge_weight(bytes_));

    std::int64_t form_bytes = 0;
    time(
        Operation::store, "to_form, bitmask",
        [&](std::int64_t copy) { return to_form(sparse[copy], FormKind::bitmask); },
        [&](const Matrix& matrix, Row& row) {
          form_bytes = stored_bytes(matrix);
          row.bytes = bytes_ + form_bytes;
          return judge_dense(to_dense(matrix));
        });

    const FileReader file = packed_file(sparse);
    time(
        Operation::load, "read_matrix and Weight, auto",
        [&](std::int64_t copy) { return Weight(file.read_matrix(std::to_string(copy)), options); },
        judge_weight(form_bytes));

    std::vector<Weight> weights{Weight(sparse[0], options)};
    while (std::ssize(weights) < rotation_.copies) weights.push_back(weights[0].clone());
    time(
        Operation::unpack, "Weight::unpack", [&](std::int64_t copy) { return weights[copy].unpack(); },
        [&](const Tensor& dense, Row& row) {
          row.bytes = weights[0].bytes() + bytes_;
          return judge_dense(dense);
        });
  }

 private:
  std::vector<Tensor> copies(double sparsity) const {
    std::vector<Tensor> all{random_tensor(sweep_.types.operands, {layer_.m, layer_.k}, cpu(), Seed::weights, sparsity)};
    while (std::ssize(all) < rotation_.copies) all.push_back(convert(all[0], all[0].dtype));
    return all;
  }

  Row row_of(Operation operation, const char* kernel) const {
    return {.provider = kOwnProvider,
            .operation = operation,
            .problem = {layer_.m, layer_.k, 0, sweep_.types},
            .sparsity = layer_.sparsity,
            .layout = "dense",
            .kernel = kernel,
            .weight_bytes = bytes_};
  }

  /// `judge(result, row)` gets what the last `call(copy)` returned, and also fills in what depends on that.
  template <class Call, class Judge>
  void time(Operation operation, const char* kernel, const Call& call, const Judge& judge) const {
    std::optional<decltype(call(0))> result;
    const auto launch = [&](std::int64_t copy, Stream) {
      result.reset();
      result.emplace(call(copy));
    };
    Entry entry{row_of(operation, kernel), {{launch, rotation_, {}}}};
    entry.judge = [&] { return judge(*result, entry.row); };
    race({&entry, 1}, timer_, sweep_.turns);
    entry.row.problem.types = sweep_.types;
    report_(entry.row);
  }

  const Layer& layer_;
  const Sweep& sweep_;
  Timer& timer_;
  const RowSink& report_;
  std::int64_t bytes_;
  Rotation rotation_;
};

}  // namespace

void run_host_steps(const Layer& layer, const Sweep& sweep, Timer& timer, const RowSink& report) {
  const HostSteps steps(layer, sweep, timer, report);
  steps.prune_by_magnitude();
  steps.pack_and_load();
}

}  // namespace sievemm::bench
