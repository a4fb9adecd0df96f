#include "api/grouped.hpp"

#include <map>
#include <mutex>

#include "api/operands.hpp"
#include "api/overlap.hpp"
#include "api/products.hpp"
#include "core/fail.hpp"
#include "core/log.hpp"
#include "core/placement.hpp"
#include "sievemm/memory.hpp"

namespace sievemm {
namespace {

/// Where no one launch takes the batch: reads the ends on the host, and multiplies one matrix after another. Each is
/// planned for the tokens that it gets, and finds its own scratch memory.
class MatrixLoop final : public PlannedKernel {
 public:
  MatrixLoop(const Packing& packing, Device device) : packing_(packing), device_(device) {}

  void run(const Product& product, Workspace /*workspace*/, Stream stream) const override {
    if (gpu::is_capturing(device_, stream)) {
      refuse(
          "A CUDA graph can't capture this grouped product, which reads `ends` on the host. One launch needs the "
          "layout "
          "dense, 2:4 or bitmap, not {}, and quantised matrices whose scales all suit X's type. Pack W so, in bf16 if "
          "f16 is too narrow.",
          sievemm::name(packing_.layout));
    }
    std::int64_t first = 0;
    const std::vector<std::int32_t> ends =
        read_ends({product.groups.ends, DType::s32, {product.groups.count}, device_}, product.tokens, stream);
    for (std::int64_t matrix = 0; matrix < std::ssize(ends); first = ends[matrix++]) {
      if (ends[matrix] == first) continue;
      Product own = tokens_of(product, first, ends[matrix] - first);
      own.skip_matrices(matrix);
      own.groups = {};
      kernel_for(matrix, own).run(own, {}, stream);
    }
  }

  std::size_t workspace_bytes() const override { return 0; }
  std::string name() const override { return "one matrix after another"; }

 private:
  const PlannedKernel& kernel_for(std::int64_t matrix, const Product& product) const {
    const std::int64_t tokens = rounded_tokens(product.tokens);
    const std::scoped_lock lock(mutex_);
    auto& kernel = kernels_[{matrix, tokens}];
    if (!kernel) kernel = packing_.matrices[matrix]->plan({.tokens = tokens, .x_dtype = product.x_dtype});
    return *kernel;
  }

  const Packing& packing_;
  Device device_;
  mutable std::map<std::pair<std::int64_t, std::int64_t>, std::unique_ptr<const PlannedKernel>> kernels_;
  mutable std::mutex mutex_;
};

}  // namespace

void check_ends(const TensorView& ends, std::int64_t matrices) {
  require_well_formed(ends, "ends");
  if (ends.shape != Shape{matrices} || !ends.contiguous()) {
    refuse("ends is {}, but it must be a vector of {} without gaps, the number of W's matrices.", to_string(ends.shape),
           matrices);
  }
  if (ends.dtype != DType::s32) refuse("ends is {}, but it must be s32. Convert it.", name(ends.dtype));
  if (reinterpret_cast<std::uintptr_t>(ends.data) % alignof(std::int32_t) != 0) {
    refuse("ends starts at {}, but it must be aligned to its elements. Move it.", ends.data);
  }
}

std::vector<std::int32_t> read_ends(const TensorView& ends, std::int64_t tokens, Stream stream) {
  std::vector<std::int32_t> read(ends.size());
  copy(ends, {read.data(), DType::s32, ends.shape}, stream);
  for (std::size_t matrix = 0; matrix < read.size(); ++matrix) {
    if (const std::int32_t first = matrix == 0 ? 0 : read[matrix - 1]; read[matrix] < first || read[matrix] > tokens) {
      refuse("ends[{}] is {}, but it must lie from {} to X's {} tokens. Pass the running sum of the matrices' counts.",
             matrix, read[matrix], first, tokens);
    }
  }
  return read;
}

GroupedProduct::GroupedProduct(Weight weight) : weight_(std::move(weight)) {
  if (!data().batch) {
    refuse("W is {}, but a grouped product takes a batch of matrices. Call matmul().", to_string(data().shape()));
  }
  if (data().batch > kMaxGroups) {
    refuse("W is {}, but a grouped product takes at most {} matrices. Split it.", to_string(data().shape()),
           kMaxGroups);
  }
}

const PlannedKernel& GroupedProduct::kernel(std::int64_t tokens, std::int64_t all_tokens, DType x_dtype) const {
  const Weight::State& state = *weight_.state_;
  const Packing& packing = state.packings.back();
  const auto key = packing.together ? std::tuple(tokens, all_tokens, x_dtype) : std::tuple(0L, 0L, x_dtype);
  state.runs->note();
  std::unique_lock lock(state.plans_mutex);
  if (const auto known = state.grouped_plans.find(key); known != state.grouped_plans.end()) return *known->second;
  lock.unlock();  // as for matmul()
  std::unique_ptr<const PlannedKernel> made =
      packing.together ? packing.together->plan({.tokens = tokens, .x_dtype = x_dtype}, all_tokens)
                       : std::make_unique<MatrixLoop>(packing, state.device);
  log_info("planned {} for {} tokens in groups on {}: {}", to_string(state.shape()), all_tokens, name(state.device),
           made->name());
  lock.lock();
  return *state.grouped_plans.try_emplace(key, std::move(made)).first->second;
}

void grouped_matmul(const Weight& weight, const TensorView& x, const TensorView& ends, const MutableTensorView& y,
                    const RunOptions& options, Stream stream) {
  const GroupedProduct grouped(weight);
  if (x.rank() != 2) {
    refuse("X is {}, but a grouped product takes [tokens, k], sorted by matrix. Reshape it.", to_string(x.shape));
  }
  check_operands(grouped.data(), x, y, options, true);
  const std::int64_t matrices = weight.batch().value_or(1);
  check_ends(ends, matrices);
  if (ends.device != weight.device()) {
    refuse("ends is on {} and W on {}, but operands must share a device. Move it.", name(ends.device),
           name(weight.device()));
  }
  if (y.size() == 0) return;
  if (may_overlap(ends, y)) refuse("ends overlaps Y, and is still read while Y is written. Give Y memory of its own.");
  const std::int64_t planned = rounded_tokens(x.shape[0]);
  const PlannedKernel& kernel = grouped.kernel(planned, planned, x.dtype);
  check_workspace(options.workspace, kernel.workspace_bytes());
  Product product = as_product(x, y, options);
  product.groups = {.count = matrices, .ends = ends.as<std::int32_t>()};
  kernel.run(product, options.workspace, stream);
}

}  // namespace sievemm
