// Four steps: sort the tokens by expert, multiply by gate and up, multiply by down, and add each token's results.
#include "sievemm/experts.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "api/grouped.hpp"
#include "api/operands.hpp"
#include "api/overlap.hpp"
#include "api/products.hpp"
#include "core/allocation.hpp"
#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "core/placement.hpp"
#include "cpu/routing.hpp"
#include "cuda/passes/route_tokens.hpp"

namespace sievemm {
namespace {

constexpr std::array kIdTypes = {DType::s32, DType::s64};
constexpr std::int64_t kMaxPairs = 1 << 30;
/// The widest block.
constexpr std::int64_t kSpareTokens = 256;

/// Rows start at whole lines of the caches.
std::int64_t padded_pitch(const Weight& weight) { return round_up(weight.columns(), 64); }

void check_activation(const Experts::AnyActivation& activation, bool gated) {
  const auto* swiglu = std::get_if<ClampedSwiglu>(&activation);
  if (swiglu == nullptr) return;
  if (!gated)
    refuse("ClampedSwiglu needs gates, and gate_up has only as many rows as down has columns. Give both halves.");
  if (!(swiglu->limit >= 0) || !std::isfinite(swiglu->alpha) || !std::isfinite(swiglu->up_shift)) {
    refuse("ClampedSwiglu has the limit {}, alpha {} and up_shift {}. Give a limit of 0 or more, and finite others.",
           swiglu->limit, swiglu->alpha, swiglu->up_shift);
  }
}

}  // namespace

struct Experts::State {
  /// Where the parts of a run's scratch memory start.
  struct Rooms {
    std::int64_t places = 0;  ///< behind the ends
    std::int64_t sorted = 0;
    std::int64_t inner = 0;
    std::int64_t products = 0;
    std::int64_t end = 0;
  };

  struct Run {
    const PlannedKernel& first;
    const PlannedKernel& second;
    Rooms rooms;
  };

  GroupedProduct gate_up;
  GroupedProduct down;
  AnyActivation activation;
  std::optional<gpu::RouteTokens> passes = {};

  DType dtype() const { return down.data().dtype; }
  Device device() const { return down.data().device; }
  std::int64_t experts() const { return down.data().batch.value_or(1); }
  std::int64_t hidden() const { return down.data().rows; }
  std::int64_t inner() const { return down.data().columns; }
  bool is_gated() const { return gate_up.data().rows != inner(); }

  Run prepare(std::int64_t tokens, std::int64_t top) const {
    if (tokens < 0 || top < 1 || tokens > kMaxPairs / top) {
      refuse("{} tokens with {} experts each are not possible. Give each one or more, and at most {} in all.", tokens,
             top, kMaxPairs);
    }
    const std::int64_t planned = rounded_tokens(tokens);
    const PlannedKernel& first = gate_up.kernel(planned, planned * top, dtype());
    const PlannedKernel& second = down.kernel(planned, planned * top, dtype());
    const std::int64_t rows = tokens * top + (passes ? kSpareTokens : 0);
    const auto after = [](std::int64_t start, std::int64_t bytes) { return round_up(start + bytes, 256); };
    Rooms rooms{.places = after(0, byte_size(DType::s32, experts()))};
    rooms.sorted = after(rooms.places, byte_size(DType::s32, tokens * top));
    rooms.inner = after(rooms.sorted, byte_size(dtype(), rows * padded_pitch(gate_up.weight())));
    rooms.products = after(rooms.inner, byte_size(dtype(), rows * padded_pitch(down.weight())));
    rooms.end = rooms.products + static_cast<std::int64_t>(std::max(first.workspace_bytes(), second.workspace_bytes()));
    return {first, second, rooms};
  }

  void check(const TensorView& view, std::span<const DType> types, std::string_view what) const {
    check_placement(down.data(), view, types, what);
    if (view.size() > 0 && reinterpret_cast<std::uintptr_t>(view.data) % byte_size(view.dtype, 1) != 0) {
      refuse("{} starts at {}, but it must be aligned to its elements. Move it.", what, view.data);
    }
  }

  void check(const TensorView& x, const TensorView& ids, const TensorView& shares, const TensorView& y) const {
    check(x, std::array{dtype()}, "X");
    check(y, std::array{dtype()}, "Y");
    check(ids, kIdTypes, "ids");
    check(shares, std::array{dtype(), DType::f32}, "shares");
    if (x.rank() != 2 || x.shape[1] != hidden() || y.shape != x.shape || ids.rank() != 2 ||
        ids.shape[0] != x.shape[0] || shares.shape != ids.shape) {
      refuse(
          "X is {}, ids {}, shares {} and Y {}, but they must be [n, {}], [n, top], [n, top] and X's shape. Flatten "
          "the leading dimensions.",
          to_string(x.shape), to_string(ids.shape), to_string(shares.shape), to_string(y.shape), hidden());
    }
    if (x.size() == 0) return;
    const bool has_gaps = hidden() > 1 && (x.strides[1] != 1 || y.strides[1] != 1);
    if (has_gaps || !has_own_place_for_each_element(y) || !ids.contiguous() || !shares.contiguous()) {
      refuse("A layer of experts takes no gaps in ids, in shares, or in a row of X or Y. Make them contiguous.");
    }
    if (may_overlap(shares, y))
      refuse("shares overlaps Y, and is still read while Y is written. Give Y memory of its own.");
  }

  Product product(const GroupedProduct& w, const TensorView& x, const MutableTensorView& y, const RunOptions& options,
                  const Routing& job) const {
    check_operands(w.data(), x, y, options, true);
    Product result = as_product(x, y, options);
    // One token alone has no stride, but the spare ones behind it have.
    result.x.row_stride = x.strides[0];
    result.groups = {.count = experts(), .ends = job.ends, .spare_tokens = passes ? kSpareTokens : 0};
    return result;
  }
};

Experts::Experts(const Weight& gate_up, const Weight& down, AnyActivation activation, ExpertBiases biases)
    : biases_(std::move(biases)) {
  State state{GroupedProduct(gate_up), GroupedProduct(down), activation};
  const std::int64_t inner = down.columns();
  if (gate_up.batch() != down.batch() || gate_up.columns() != down.rows() || inner == 0 || down.rows() == 0 ||
      (gate_up.rows() != inner && gate_up.rows() != 2 * inner)) {
    refuse(
        "gate_up is {} and down is {}, but they must be [experts, 2 * inner, hidden] and [experts, hidden, inner], and "
        "not empty. Is one of them transposed?",
        to_string(state.gate_up.data().shape()), to_string(state.down.data().shape()));
  }
  if (gate_up.dtype() != down.dtype() || gate_up.device() != down.device() ||
      std::ranges::count(kBiasTypes, down.dtype()) == 0) {
    refuse(
        "gate_up is {} on {} and down is {} on {}, but both must be of one device and of f16, bf16 or f32. For 8 bits "
        "or fewer, quantise them.",
        name(gate_up.dtype()), name(gate_up.device()), name(down.dtype()), name(down.device()));
  }
  check_activation(activation, state.is_gated());
  if (down.device().is_cuda()) state.passes.emplace(down.device(), down.dtype());
  state_ = std::make_shared<const State>(std::move(state));
}

const Weight& Experts::gate_up() const { return state_->gate_up.weight(); }
const Weight& Experts::down() const { return state_->down.weight(); }

Experts Experts::with_biases(ExpertBiases biases) const {
  Experts other = *this;
  other.biases_ = std::move(biases);
  return other;
}

std::size_t Experts::workspace_bytes(std::int64_t tokens, std::int64_t top) const {
  return state_->prepare(tokens, top).rooms.end;
}

void Experts::run(const TensorView& x, const TensorView& ids, const TensorView& shares, const MutableTensorView& y,
                  Workspace workspace, Stream stream) const {
  const State& state = *state_;
  state.check(x, ids, shares, y);
  if (x.size() == 0) return;
  const auto [first, second, rooms] = state.prepare(x.shape[0], ids.shape[1]);
  check_workspace(workspace, rooms.end);
  const Device device = state.device();
  const bool needs_room = workspace.data == nullptr;
  const gpu::StreamMemory on_gpu(needs_room && device.is_cuda() ? rooms.end : 0, device, stream);
  const Tensor on_host = uninitialized(DType::u8, {needs_room && !device.is_cuda() ? rooms.end : 0});
  if (needs_room) workspace.data = device.is_cuda() ? on_gpu.data() : on_host.data;
  char* scratch = static_cast<char*>(workspace.data);

  const Routing job{.tokens = static_cast<unsigned>(x.shape[0]),
                    .top = static_cast<unsigned>(ids.shape[1]),
                    .experts = static_cast<unsigned>(state.experts()),
                    .columns = static_cast<unsigned>(state.hidden()),
                    .x = x.data,
                    .x_pitch = x.strides[0],
                    .ids = ids.data,
                    .ids_are_s64 = ids.dtype == DType::s64,
                    .shares = shares.data,
                    .shares_are_f32 = shares.dtype == DType::f32,
                    .y = y.data,
                    .y_pitch = y.strides[0],
                    .ends = reinterpret_cast<int*>(scratch),
                    .places = reinterpret_cast<unsigned*>(scratch + rooms.places),
                    .sorted = scratch + rooms.sorted,
                    .sorted_pitch = padded_pitch(gate_up())};
  const MutableTensorView sorted(job.sorted, x.dtype, {ids.size(), state.hidden()}, {job.sorted_pitch, 1}, device);
  const MutableTensorView inner(scratch + rooms.inner, x.dtype, {ids.size(), state.inner()}, {padded_pitch(down()), 1},
                                device);
  const auto* named = std::get_if<Activation>(&state.activation);
  Product up = state.product(
      state.gate_up, sorted, inner,
      {.bias = biases_.gate_up, .activation = named != nullptr ? *named : Activation::none, .gated = state.is_gated()},
      job);
  if (const auto* swiglu = std::get_if<ClampedSwiglu>(&state.activation)) {
    up.terms.activation = epilogue::Curve::clamped_swiglu;
    up.terms.swiglu = {swiglu->limit, swiglu->alpha, swiglu->up_shift};
  }
  Product back = state.product(state.down, inner, sorted, {.bias = biases_.down}, job);
  back.groups.ends_are_ready = true;
  back.groups.behind_whole_sms = first.takes_whole_sms();

  const Workspace rest{scratch + rooms.products, static_cast<std::size_t>(rooms.end - rooms.products)};
  state.passes ? state.passes->sort(job, stream) : cpu_backend::sort_tokens(job, x.dtype);
  first.run(up, rest, stream);
  second.run(back, rest, stream);
  state.passes ? state.passes->combine(job, stream) : cpu_backend::combine_results(job, x.dtype);
}

}  // namespace sievemm
