#include "cli/profiler/flags.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "cli/parse.hpp"
#include "cli/profiler/kernel_names.hpp"
#include "cli/profiler/product.hpp"
#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"

namespace sievemm::cli::profiler {
namespace {

constexpr const char* kGroup = "Options of CUTLASS's profiler";
constexpr std::size_t kMaxCombinations = 4096;
constexpr int kMaxIterations = bench::kMaxTurns * bench::kMinLaunches;

struct Flag {
  const char* names;  ///< the first is its key in a Choice
  const char* value;
  const char* help;
};

constexpr std::array<Flag, 12> kFlags{{
    {"--operation", "Gemm|SparseGemm", "Unpruned weights in the dense layout, or 2:4 ones"},
    {"--A", "TYPE[:ORDER]", "W, such as f16:row"},
    {"--B", "TYPE[:ORDER]", "The transpose of X, such as f16:column"},
    {"--C", "TYPE[:ORDER]", "The transpose of C, and of Y unless --D is given"},
    {"--D", "TYPE[:ORDER]", "The transpose of Y, such as f16:column"},
    {"--alpha", "LIST", "Scales the product"},
    {"--beta", "LIST", "Scales C, which is added"},
    {"--op_class,--opcode-class", "LIST", "tensorop takes f32 as tf32, simt does not, and sptensorop is 2:4"},
    {"--accum,--accumulator-type", "LIST", "f32, or s32 for s8"},
    {"--gemm_kind", "LIST", "universal, gemm or spgemm"},
    {"--min_cc", "N", "Marks a pasted line: what sievemm lacks of its kernel is noted, not refused"},
    {"--max_cc", "N", "The same"},
}};

constexpr std::array<Flag, 11> kCounts{{
    {"--batch_count,--batch-count", "LIST", "Products in one launch, each with its own W and X"},
    {"--split_k_slices,--split-k-slices", "LIST", "As --split-k"},
    {"--cta_m", "LIST", "The M of --block"},
    {"--cta_n", "LIST", "Its N"},
    {"--cta_k", "LIST", "Its K"},
    {"--warps_m", "LIST", "How many warps a block has along M"},
    {"--warps_n", "LIST", "Along N"},
    {"--warps_k", "LIST", "Along K"},
    {"--inst_m", "LIST", "The M of --instruction"},
    {"--inst_n", "LIST", "Its N"},
    {"--inst_k", "LIST", "Its K"},
}};

std::vector<std::string> words_in(std::string_view text) {
  const std::vector<std::string_view> words = split(text, ',');
  return {words.begin(), words.end()};
}

std::vector<std::string> counts_in(std::string_view text) {
  std::vector<std::string> words;
  for (const std::int64_t count : parse_sizes(text)) words.push_back(std::to_string(count));
  return words;
}

std::string key_of(std::string_view names) { return std::string(split(names, ',').front().substr(2)); }

int parse_iterations(std::string_view text) { return static_cast<int>(parse_integer(text, 0, kMaxIterations)); }

std::vector<std::string> parse_providers(std::string_view text) {
  std::vector<std::string> peers{"none"};
  for (const std::string& provider : words_in(lower_case(text))) {
    if (provider == "cublas") {
      peers.emplace_back("cublaslt");
    } else if (provider != "cutlass" && provider != bench::kOwnProvider) {
      refuse("'{}' is not timed here. Choose cutlass, which stands for sievemm, or cublas; or use --peers.", provider);
    }
  }
  return peers;
}

std::vector<Choice> combinations(const std::map<std::string, std::vector<std::string>>& lists) {
  std::vector<Choice> choices(1);
  for (const auto& [flag, values] : lists) {
    if (choices.size() * values.size() > kMaxCombinations) {
      refuse("With --{} the lists have over {} combinations, which is the limit. Shorten them.", flag,
             kMaxCombinations);
    }
    std::vector<Choice> longer;
    for (const Choice& choice : choices) {
      for (const std::string& value : values) longer.emplace_back(choice).values[flag] = value;
    }
    choices = std::move(longer);
  }
  return choices;
}

}  // namespace

void Flags::add_options(std::vector<Option>& options) {
  std::ranges::find(options, "--stages", &Option::names)->set = [this](const std::string& text) {
    lists_["stages"] = counts_in(text);
  };
  const std::size_t first = options.size();
  const auto add = [&](const Flag& flag, auto parse) {
    const auto set = [this, key = key_of(flag.names), parse](const std::string& text) { lists_[key] = parse(text); };
    options.push_back({flag.names, flag.value, flag.help, set});
  };
  for (const Flag& flag : kFlags) add(flag, words_in);
  for (const Flag& flag : kCounts) add(flag, counts_in);
  add_run_options(options);
  for (std::size_t i = first; i < options.size(); ++i) options[i].group = kGroup;
  for (const char* flag : kForeignFlags) {
    add({fmt::format("--{}", flag).c_str(), "VALUE", ""}, words_in);
    options.back().group.clear();
  }
}

void Flags::add_run_options(std::vector<Option>& options) {
  options.insert(options.end(),
                 {
                     {"--kernels", "LIST",
                      "Only kernels whose names hold these pieces, as in 'bf16*bitmap'; or a name of CUTLASS's",
                      [this](const std::string& text) { take_kernels(text); }},
                     {"--profiling-iterations", "N", "Timed launches, rounded up to whole turns",
                      into(iterations_, parse_iterations)},
                     {"--min-iterations", "N", "The least of them", into(least_iterations_, parse_iterations)},
                     {"--warmup-iterations", "N", "Launches before them; always at least one",
                      into(warm_up_, [](std::string_view text) { return std::max(parse_iterations(text), 1); })},
                     {"--epsilon", "NUMBER", "Also report on the profiler's rule, which never affects the verdict",
                      into(epsilon_, parse_tolerance)},
                     {"--nonzero-floor", "NUMBER", "The same", into(nonzero_floor_, parse_tolerance)},
                     {"--providers", "LIST", "cutlass for sievemm alone, and cublas for cuBLASLt too",
                      into(peers_, parse_providers)},
                     {"--output", "FILE", "As --csv, but to FILE.gemm.csv or FILE.spgemm.csv", into(output_)},
                 });
}

void Flags::take_kernels(std::string_view text) {
  for (const std::string& pattern : words_in(lower_case(text))) {
    (is_cutlass_name(pattern) ? lists_["kernels"] : kernels_).push_back(pattern);
  }
}

int Flags::turns(int otherwise) const {
  if (iterations_ > 0) return static_cast<int>(ceil_div(iterations_, bench::kMinLaunches));
  return std::max(otherwise, static_cast<int>(ceil_div(least_iterations_, bench::kMinLaunches)));
}

std::optional<CutlassRule> Flags::rule() const {
  if (!epsilon_ && !nonzero_floor_) return std::nullopt;
  const CutlassRule usual;
  return CutlassRule{epsilon_.value_or(usual.epsilon), nonzero_floor_.value_or(usual.nonzero_floor)};
}

std::optional<std::string> Flags::csv_path() const {
  if (!output_) return std::nullopt;
  const bool is_sparse = with_kernel_name(combinations(lists_).front()).is_sparse();
  const std::size_t length = output_->size() - (output_->ends_with(".csv") ? 4 : 0);
  return fmt::format("{}.{}.csv", output_->substr(0, length), is_sparse ? "spgemm" : "gemm");
}

std::vector<bench::Sweep> Flags::sweeps(const Workload& workload, Placement placement, const Report& report,
                                        std::vector<std::string>& notes) const {
  const std::vector<Choice> choices = combinations(lists_);
  std::vector<bench::Sweep> all;
  std::vector<std::string> refusals;
  std::set<std::string> remarks;
  for (const Choice& choice : choices) {
    try {
      for (bench::Sweep& sweep : sweeps_of(with_kernel_name(choice), workload, placement, report, remarks)) {
        sweep.turns = turns(sweep.turns);
        sweep.kernels = kernels_;
        sweep.cutlass_rule = rule();
        placement.device = sweep.device;
        all.push_back(std::move(sweep));
      }
    } catch (const InputError& error) {
      refusals.emplace_back(error.what());
    }
    bench::require_few_enough(static_cast<double>(bench::count_cases(all)));
  }
  if (all.empty()) throw InputError(refusals.at(0));
  notes.insert(notes.end(), remarks.begin(), remarks.end());
  if (!refusals.empty()) {
    notes.push_back(fmt::format("{} of the {} combinations of flags are left out. The first: {}", refusals.size(),
                                choices.size(), refusals.front()));
  }
  return all;
}

}  // namespace sievemm::cli::profiler
