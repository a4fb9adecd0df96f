#include "cli/tensors/advice.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "api/batch.hpp"
#include "api/layouts.hpp"
#include "api/support.hpp"
#include "cli/parse.hpp"
#include "cli/workloads/workload.hpp"
#include "core/fail.hpp"
#include "cuda/plan/layout_choice.hpp"
#include "sievemm/cpu.hpp"
#include "sievemm/quantize.hpp"
#include "sparsity/elements.hpp"
#include "tune/catalogue.hpp"

namespace sievemm::cli {
namespace {

std::int64_t parse_tokens(std::string_view text) { return parse_positive(text); }

Device parse_named_device(std::string_view text) {
  if (const std::optional<Device> device = parse_device(text)) return *device;
  refuse("An estimate is for one device. Choose cpu, cuda or cuda:N, or name an --arch.");
}

std::vector<Matrix> matrices_in(const StoredTensor& tensor) {
  if (const auto* matrix = std::get_if<Matrix>(&tensor)) return unstacked(*matrix);
  const auto& batch = std::get<ConstTensor>(tensor);
  return batch.rank() == 3 && batch.size() > 0 && batch.shape[0] <= kMaxBatch ? matrices_of(batch)
                                                                              : std::vector<Matrix>();
}

std::string layout_cell(const Advice& advice) {
  std::string text;
  for (const Layout layout : advice.estimate.layouts) text.append(text.empty() ? "" : "+").append(name(layout));
  if (advice.estimate.dense_is_best()) text += " is best";
  if (!advice.estimate.fits) text += " is too large";
  return advice.is_converted ? fmt::format("{} in {}", text, advice.dtype) : text;
}

}  // namespace

Json to_json(const Advice& advice) {
  const LayoutEstimate& estimate = advice.estimate;
  Json layouts = Json::array();
  for (const Layout layout : estimate.layouts) layouts.push_back(name(layout));
  Json products = Json::array();
  for (const ProductEstimate& product : estimate.products) {
    products.push_back({{"n", product.tokens},
                        {"layout", name(product.layout)},
                        {"us", product.us},
                        {"dense_us", product.dense_us},
                        {"speedup", product.speedup()}});
  }
  return {{"dtype", advice.dtype},     {"layouts", layouts},
          {"bytes", estimate.bytes},   {"dense_bytes", estimate.dense_bytes},
          {"fits", estimate.fits},     {"dense_is_best", estimate.dense_is_best()},
          {"reason", estimate.reason}, {"products", products}};
}

void Adviser::add_options(std::vector<Option>& options) {
  const auto set_dtype = [this](const std::string& text) {
    const bench::Types types = parse_operands(text);
    output_type(types.operands, std::nullopt);  // refuses one that has no product
    query_.dtype = types.operands;
    query_.precision = types.precision;
  };
  const auto set_arch = [this](const std::string& text) {
    query_.compute_capability = tune::parse_platform(text).target.compute_capability;
    has_arch_ = true;
  };
  options.insert(
      options.end(),
      {
          {"--tokens", "LIST", "The token counts to choose layouts for; without it, for decoding first",
           into(query_.tokens, list_of(parse_tokens))},
          {"--dtype", "TYPE", "Estimate as if the weights were converted to this type", set_dtype},
          {"--arch", "sm_80", "Estimate for a typical GPU of this architecture; an H100 unless given", set_arch},
          {"--device", "cpu|cuda[:N]", "Estimate for this device of the machine instead",
           into(query_.device, parse_named_device)},
      });
}

void Adviser::settle() {
  if (query_.device && has_arch_) refuse("--device and --arch each name what to estimate for. Leave out one.");
  if (query_.device) require_usable(*query_.device);
  device_name_ = is_for_cpu() ? cpu_info().name : gpu_for(query_).name;
  if (is_for_cpu()) return;
  const std::set<std::int64_t> counts = plan::counts_to_weigh(query_.tokens);
  weighed_tokens_.assign(counts.begin(), counts.end());
}

std::optional<Advice> Adviser::advise(const StoredTensor& tensor) const {
  const DType stored = dtype_of(tensor);
  if (!is_numeric(stored)) return std::nullopt;
  const std::vector<Matrix> matrices = matrices_in(tensor);
  LayoutQuery query = query_;
  DType dtype = query.dtype.value_or(output_types(stored).empty() ? DType::f32 : stored);
  const bool has_codes = std::ranges::any_of(matrices, is_quantized);
  if (has_codes && dtype == DType::f32 && !is_for_cpu())
    dtype = DType::bf16;  // the widest X that a GPU takes with them
  query.dtype = dtype;
  if (!why_unfit(matrices, {.device = cpu(), .precision = query.precision}, dtype).empty()) return std::nullopt;
  return Advice{std::string(type_name(dtype, query.precision)), dtype != stored, estimate_layout(matrices, query)};
}

std::vector<std::size_t> Adviser::shown_products() const {
  const std::size_t count = weighed_tokens_.size();
  return count < 2 ? std::vector<std::size_t>(count) : std::vector<std::size_t>{0, count - 1};
}

std::vector<Column> Adviser::columns() const {
  std::vector<Column> columns = {{"layout"}, {"size", Align::right}};
  for (const std::size_t place : shown_products()) {
    columns.push_back({fmt::format("n={}", weighed_tokens_[place]), Align::right});
  }
  return columns;
}

std::vector<std::string> Adviser::cells(const std::optional<Advice>& advice) const {
  std::vector<std::string> cells;
  if (advice) {
    cells = {layout_cell(*advice), format_bytes(advice->estimate.bytes)};
    for (const std::size_t place : shown_products()) {
      cells.push_back(fmt::format("{:.1f}x", advice->estimate.products[place].speedup()));
    }
  }
  cells.resize(columns().size(), "-");
  return cells;
}

std::string Adviser::legend() const {
  if (is_for_cpu())
    return "\nThe layout is the one that auto takes on the CPU, for which there is no estimate of time.\n";
  return fmt::format(
      "\nThe layout is the one that auto takes on the {}, for {}. The smallest matrices go by their pattern alone.\n"
      "Its size and its speed-up over dense with n tokens are estimates: `sievemm bench --weights` measures them.\n",
      device_name_, query_.tokens.empty() ? "decoding first" : "the token counts given");
}

Json Adviser::target() const {
  return {{"device", query_.device ? Json(name(*query_.device)) : Json()},
          {"device_name", device_name_},
          {"tokens", weighed_tokens_}};
}

}  // namespace sievemm::cli
