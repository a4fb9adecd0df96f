#include "cli/profiler/product.hpp"

#include <algorithm>
#include <cmath>

#include "api/support.hpp"
#include "cli/parse.hpp"
#include "cli/profiler/shape.hpp"
#include "core/context.hpp"

namespace sievemm::cli::profiler {
namespace {

using bench::Order;

/// TYPE[:ORDER], with the order of our own matrix. What is left out, or a star, is open.
struct Operand {
  std::optional<bench::Types> type;
  std::optional<Order> order;
  bool is_void = false;
};

std::optional<Order> parse_order(std::string_view word, bool is_transposed) {
  if (word == "*") return std::nullopt;
  const bool by_rows = word == "row" || word == "t";
  if (!by_rows && word != "column" && word != "col" && word != "n")
    refuse("'{}' is not an order. Choose row or column.", word);
  return by_rows != is_transposed ? Order::row_major : Order::column_major;
}

Operand operand_of(const Choice& choice, const std::string& flag) {
  if (!choice.has(flag)) return {};
  return about(fmt::format("--{}", flag), [&] {
    const std::string text = choice.word(flag);
    const std::vector<std::string_view> parts = split(text, ':');
    if (parts.size() > 2)
      refuse("'{}' has a stride, and the benchmark's operands have no gaps. Write TYPE:ORDER.", text);
    Operand operand{{}, parse_order(parts.size() > 1 ? parts[1] : "*", flag != "A"), flag == "C" && parts[0] == "void"};
    if (parts[0] != "*" && !operand.is_void)
      operand.type = parse_operands(parts[0].substr(parts[0].starts_with("fe") ? 1 : 0));
    return operand;
  });
}

float scalar_of(const Choice& choice, const std::string& flag, float otherwise) {
  if (!choice.has(flag)) return otherwise;
  const std::optional<float> value = parse_float(choice.word(flag));
  if (!value || !std::isfinite(*value)) refuse("--{}: '{}' is not a finite number.", flag, choice.word(flag));
  return *value;
}

void require_one_of(const Choice& choice, const std::string& flag, std::initializer_list<std::string_view> words,
                    const char* list) {
  if (choice.has(flag) && std::ranges::count(words, choice.word(flag)) == 0) {
    refuse("--{}: sievemm has no '{}'. Choose {}.", flag, choice.values.at(flag), list);
  }
}

/// One of the profiler's products: its sizes are 1024, and its weights unpruned or 2:4, unless our own flags say more.
void choose_weights(const Choice& choice, bench::Selection& selection, Layout& layout) {
  require_one_of(choice, "operation", {"gemm", "sparsegemm", "spgemm"}, "Gemm or SparseGemm");
  require_one_of(choice, "gemm_kind", {"gemm", "universal", "spgemm", "sparse"}, "universal or spgemm");
  require_one_of(choice, "op_class", {"simt", "tensorop", "sptensorop", "wmma", "wmmatensorop"},
                 "tensorop, sptensorop or simt");
  if (bench::selects_preparation(selection))
    refuse("--suite prepare times no product. Leave out --{}.", choice.values.begin()->first);
  const bool is_own = !selection.suite.empty() || !selection.weights.empty();
  for (std::vector<std::int64_t>* sizes : {&selection.m, &selection.k, &selection.n}) {
    if (!is_own && sizes->empty()) *sizes = {1024};
  }
  if (choice.is_sparse()) {
    selection.pattern = selection.pattern.value_or(Pattern::two_of_four);
    if (layout == Layout::automatic) layout = Layout::two_of_four;
  } else if (layout == Layout::automatic && selection.sparsity.empty() && !selection.pattern &&
             (!is_own || choice.has("operation"))) {
    layout = Layout::dense;
  }
}

/// The flags that sievemm can't follow for these types, each with the reason.
std::map<std::string, std::string> unmet_flags(const Choice& choice, const bench::Types& types) {
  std::map<std::string, std::string> unmet;
  for (const char* flag : kForeignFlags) {
    if (choice.has(flag)) unmet[flag] = "sievemm's kernels have no such setting";
  }
  const std::string sums = types.operands == DType::s8 ? "s32" : "f32";
  if (choice.has("accum") && choice.word("accum") != sums)
    unmet["accum"] = fmt::format("sievemm sums {} in {}", types.operands_name(), sums);
  if ((choice.word("op_class") == "simt" || choice.count("inst_m") == 1) && types.operands_name() != "f32") {
    unmet[choice.has("op_class") ? "op_class" : "inst_m"] =
        fmt::format("sievemm multiplies {} on the tensor cores", types.operands_name());
  }
  return unmet;
}

void report_unmet(const Choice& choice, const bench::Types& types, std::set<std::string>& remarks) {
  std::map<std::string, std::string> flags_by_reason;
  for (const auto& [flag, reason] : unmet_flags(choice, types)) {
    if (!choice.is_pasted())
      refuse("--{}={} is not supported: {}. Leave it out.", flag, choice.values.at(flag), reason);
    flags_by_reason[reason] += fmt::format(" --{}={}", flag, choice.values.at(flag));
  }
  for (const auto& [reason, flags] : flags_by_reason) remarks.insert(fmt::format("Ignored, as {}:{}.", reason, flags));
}

class Product {
 public:
  explicit Product(const Choice& choice)
      : choice_(choice),
        a_(operand_of(choice, "A")),
        b_(operand_of(choice, "B")),
        c_(operand_of(choice, "C")),
        d_(operand_of(choice, "D")) {
    if (!d_.type) d_.type = c_.type;
    if (!d_.order) d_.order = c_.order;
  }

  /// --dtype's, unless A or B has one.
  std::vector<bench::Types> operand_types(const Workload& workload) const {
    const std::optional<bench::Types> named = a_.type ? a_.type : b_.type;
    if (named && workload.operands)
      refuse("--A and --B name the types, and so does --dtype. Leave it out, or write '*' for theirs.");
    std::vector<bench::Types> all = named ? std::vector{*named} : workload.operand_types();
    if (!named && !workload.operands && choice_.word("op_class") == "simt") all = {{DType::f32}};
    const bool on_tensor_cores = choice_.is_sparse() || (choice_.has("op_class") && choice_.word("op_class") != "simt");
    for (bench::Types& types : all) {
      if (types.operands == DType::f32 && on_tensor_cores) types.precision = Precision::tf32;
    }
    return all;
  }

  std::optional<DType> output(DType operands, std::optional<DType> out_dtype) const {
    if (!d_.type) return out_dtype;
    if (out_dtype) refuse("--C or --D names Y's type, and so does --out-dtype. Leave it out.");
    if (c_.type) require_output(operands, c_.type->operands, "C");
    require_output(operands, d_.type->operands, "D");
    return d_.type->operands;
  }

  bench::Terms terms(DType operands) const {
    bench::Terms terms{.alpha = scalar_of(choice_, "alpha", 1),
                       .beta = scalar_of(choice_, "beta", 0),
                       .batch = choice_.count("batch_count").value_or(1),
                       .w = a_.order.value_or(Order::row_major),
                       .x = b_.order.value_or(Order::row_major),
                       .y = d_.order.value_or(Order::row_major)};
    if (b_.type && b_.type->operands != operands) {
      if (!bench::is_fp8(operands) || !bench::is_fp8(b_.type->operands)) {
        refuse("--A is {} and --B is {}, but only e4m3 and e5m2 can be mixed. Give them one type.", name(operands),
               name(b_.type->operands));
      }
      terms.x_dtype = b_.type->operands;
    }
    if (terms.beta == 0) return terms;
    if (c_.is_void) refuse("--C=void has no C, and --beta is {}. Give --beta=0, or a type for C.", terms.beta);
    if (c_.order && c_.order != terms.y) terms.c = c_.order;
    if (c_.type && d_.type && c_.type->operands != d_.type->operands) terms.c_dtype = c_.type->operands;
    return terms;
  }

 private:
  static void require_output(DType operands, DType output, const char* flag) {
    const std::span<const DType> allowed = output_types(operands);
    if (allowed.empty() || std::ranges::count(allowed, output) > 0) return;
    refuse("--{}: With {} operands it can't be {}. Choose {}.", flag, name(operands), name(output), one_of(allowed));
  }

  const Choice& choice_;
  Operand a_;
  Operand b_;
  Operand c_;
  Operand d_;
};

}  // namespace

std::vector<bench::Sweep> sweeps_of(const Choice& choice, Workload workload, Placement placement, const Report& report,
                                    std::set<std::string>& remarks) {
  // --stages is our flag too, so by itself it changes no default.
  if (choice.values.size() == (choice.has("stages") ? 1 : 0)) {
    placement.plan.stages = choice.count("stages");
    return workload.sweeps(placement, report);
  }
  if (bench::select_terms(bench::parts_of(workload.selection).front()).top > 0) {
    refuse("The flags of CUTLASS's profiler describe no grouped product. Leave them out, or the experts.");
  }
  choose_weights(choice, workload.selection, placement.layout);
  const Product product(choice);
  const std::optional<DType> out_dtype = workload.out_dtype;
  std::vector<bench::Sweep> all;
  for (const bench::Types& types : product.operand_types(workload)) {
    bench::require_drawable(types.operands);
    report_unmet(choice, types, remarks);
    workload.operands = {types};
    workload.out_dtype = product.output(types.operands, out_dtype);
    const bench::Terms terms = product.terms(types.operands);
    placement.quantization = workload.quantization.chosen();
    placement.device = placement.choose(types.operands, report, types.precision);
    Placement shaped = placement;
    const Layout unstructured = placement.quantization ? Layout::dense : Layout::bitmap;
    const Layout usual = workload.selection.pattern ? Layout::two_of_four : unstructured;
    const TileQuery query{.dtype = types.operands,
                          .layout = placement.layout == Layout::automatic ? usual : placement.layout,
                          .precision = types.precision,
                          .quantization = placement.quantization};
    shaped.plan = with_shape(placement.plan, choice, *placement.device, query, remarks);
    for (bench::Sweep& sweep : workload.sweeps(shaped, report)) all.emplace_back(std::move(sweep)).terms = terms;
  }
  return all;
}

}  // namespace sievemm::cli::profiler
