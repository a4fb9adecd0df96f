#include "cli/workloads/workload.hpp"

#include <algorithm>
#include <filesystem>

#include "cli/parse.hpp"
#include "core/context.hpp"
#include "core/text.hpp"
#include "cuda/plan/planner.hpp"
#include "io/format.hpp"
#include "sievemm/cpu.hpp"
#include "sparsity/quantized/parts.hpp"

namespace sievemm::cli {
namespace {

int parse_turns(std::string_view text) { return static_cast<int>(parse_integer(text, 1, bench::kMaxTurns)); }

std::vector<bench::Types> all_types(const Workload& workload) {
  std::vector<bench::Types> all = workload.operand_types();
  for (bench::Types& types : all) {
    bench::require_drawable(types.operands);
    types.output = output_type(types.operands, workload.out_dtype);
    if (workload.fast_accumulation && bench::is_fp8(types.operands)) types.precision = Precision::fast_accumulation;
  }
  if (workload.fast_accumulation && std::ranges::none_of(all, bench::is_fp8, &bench::Types::operands)) {
    refuse("--fast-accumulation is for fp8. Add --dtype e4m3 or e5m2, or leave it out.");
  }
  return all;
}

/// A suite has its own weights, or finds its masks itself.
std::vector<bench::Source> sources_of(const bench::Selection& selection, Chooser chooser, const Report& report) {
  if (selection.weights.empty() || !selection.suite.empty()) {
    if (chooser.has_filters())
      refuse("--include and --exclude choose among the tensors of a file. Give --weights FILE, and no --suite.");
    return {};
  }
  const Source file = chooser.open(selection.weights, report);
  const bool only_mask = file.checkpoint() == nullptr && io::input_format(file.path()) == io::Format::smtx;
  const std::string file_name = std::filesystem::path(file.path()).filename();
  const std::vector<std::string> names = file.names();
  const bool is_named = names.size() > 1 || file.path() != selection.weights;
  std::vector<bench::Source> sources;
  for (const std::string& name : names) {
    const StoredTensor tensor = file.read(name);
    if (!chooser.takes(file, name, tensor, Taken::weights)) continue;
    const auto& matrix = std::get<Matrix>(tensor);
    about(fmt::format("{}: tensor '{}'", file.path(), name), [&] { require_unstacked(matrix); });
    if (names.size() > 1 && matrix.rows() * matrix.columns() == 0) continue;
    const std::string in_file = is_named ? fmt::format("{}:{}", file_name, name) : file_name;
    sources.push_back({names_a_folder(file.path()) ? name : in_file, file.oriented(name, matrix), only_mask});
  }
  chooser.require_some(file, report);
  if (sources.empty()) refuse("{}: Its matrices have no elements, so there is nothing to time.", file.path());
  return sources;
}

bool has_pattern(const bench::Sweep& sweep) {
  return std::ranges::all_of(sweep.cases, [&](const bench::Case& layers) {
    const bench::Layer& layer = layers.front();
    return (layer.pattern && layer.strays == 0) || (layer.source && check(*layer.source, sweep.types.pattern()).ok());
  });
}

}  // namespace

bench::Types parse_operands(std::string_view text) {
  if (lower_case(trim(text)) == "tf32") return {.operands = DType::f32, .precision = Precision::tf32};
  return {.operands = parse_dtype(text)};
}

std::vector<Option> Workload::options() {
  std::vector<Option> all{
      {"--m", "LIST", "Rows of W, such as 4096,14336 or 1024:4096:512; repeats or cuts --weights",
       into(selection.m, parse_sizes)},
      {"--k", "LIST", "Columns of W; repeats or cuts --weights", into(selection.k, parse_sizes)},
      {"--n", "LIST", "Token counts", into(selection.n, parse_sizes)},
      {"--sparsity", "LIST", "Shares of zeros, such as 0.5,70%; none in the dense layout unless given",
       into(selection.sparsity, list_of(parse_sparsity))},
      {"--pattern", "2:4|1:2", "Give the weights this pattern; for tf32 it is always 1:2",
       into(selection.pattern, parse_pattern)},
      {"--strays", "SHARE", "Break that pattern in this share of the tiles, such as 1%",
       into(selection.strays, parse_sparsity)},
      {"--weights", "PATH[:NAME]", "Time this matrix, or each layer of this file or checkpoint",
       into(selection.weights)},
      {"--dtype", "LIST", "Types of W and X, such as f16,e4m3,s8,f32,tf32; f16 unless given",
       into(operands, list_of(parse_operands))},
      {"--out-dtype", "TYPE", "The type of Y, as for matmul", into(out_dtype, parse_dtype)},
      flag("--fast-accumulation", "Leave fp8 sums in the tensor cores", fast_accumulation),
      {"--turns", "N", "Timings of each kernel, of which the median counts; 7 unless given", into(turns, parse_turns)},
  };
  quantization.add_options(all, false);
  std::ranges::copy(chooser.filters(), std::back_inserter(all));
  return all;
}

std::vector<bench::Sweep> Workload::sweeps(Placement placement, const Report& report) const {
  std::vector<bench::Sweep> all;
  for (const bench::Selection& part : bench::parts_of(selection)) {
    std::ranges::move(sweeps_of(part, placement, report), std::back_inserter(all));
    placement.device = all.back().device;  // so that the choice is noted once
  }
  return all;
}

std::vector<bench::Sweep> Workload::sweeps_of(const bench::Selection& part, Placement placement,
                                              const Report& report) const {
  bench::Selection complete = part;
  complete.sources = sources_of(selection, chooser, report);
  placement.quantization = quantization.chosen();
  if (placement.quantization && bench::selects_preparation(selection))
    refuse("--suite prepare takes no --weight-format. Leave it out.");
  complete.layout = placement.layout;
  placement.layout = bench::select_layout(complete);
  if (complete.layout == Layout::two_of_four && complete.weights.empty() && !complete.pattern) {
    complete.pattern = Pattern::two_of_four;
  }
  const std::vector<bench::Types> types = all_types(*this);
  bench::Sweep sweep{.cases = bench::select_cases(complete),
                     .tokens = bench::select_tokens(complete),
                     .device = placement.choose(types.front().operands, report, types.front().precision),
                     .types = {},
                     .layout = placement.layout,
                     .plan = placement.plan,
                     .peers = {},
                     .turns = turns,
                     .terms = bench::select_terms(complete)};
  if (sweep.terms.top > 0 && plan::names_shape(sweep.plan)) {
    refuse(
        "A grouped product chooses its own tiles. Leave out --block, --warp, --instruction, --stages and --split-k.");
  }
  sweep.plan.threads = cpu_info().threads;
  sweep.quantization = placement.quantization;
  std::vector<bench::Sweep> all;
  all.reserve(types.size());
  for (const bench::Types& one : types) {
    bench::Sweep& typed = all.emplace_back(bench::with_types(sweep, one));
    typed.layout = placement.layout_for_shape(
        sweep.device, one.operands, one.precision, [&] { return has_pattern(typed); }, report);
  }
  return all;
}

std::vector<std::string> Workload::inputs() const {
  if (selection.weights.empty()) return {};
  return lower_case(selection.suite) == "dlmc" ? bench::mask_files(selection.weights) : std::vector{selection.weights};
}

}  // namespace sievemm::cli
