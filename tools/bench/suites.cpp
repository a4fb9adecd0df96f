#include "bench/suites.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <utility>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "io/format.hpp"
#include "sievemm/io.hpp"
#include "sievemm/statistics.hpp"

namespace sievemm::bench {
namespace {

namespace fs = std::filesystem;
using Size = std::pair<std::int64_t, std::int64_t>;  // m, k

constexpr Size kDefaultSize{4096, 4096};
constexpr Size kWidestSize{28672, 8192};

template <class T>
std::vector<T> given_or(const std::vector<T>& given, const std::vector<T>& otherwise) {
  return given.empty() ? otherwise : given;
}

/// Every --m with every --k.
std::vector<Size> chosen_sizes(const Selection& selection, Size otherwise) {
  std::vector<Size> sizes;
  for (const std::int64_t m : given_or(selection.m, {otherwise.first})) {
    for (const std::int64_t k : given_or(selection.k, {otherwise.second})) {
      element_count({m, k});  // refuses a size past the limit
      sizes.emplace_back(m, k);
    }
  }
  return sizes;
}

std::vector<double> uniform_sparsities(const Selection& selection) {
  if (selection.with_uniform) {
    refuse("--with-uniform compares the mask of --weights with a uniform one. Give --weights.");
  }
  if (!selection.pattern) {
    return given_or(selection.sparsity,
                    select_layout(selection) == Layout::dense ? std::vector{0.0} : std::vector{0.5, 0.7});
  }
  for (const double sparsity : selection.sparsity) {
    if (sparsity >= 0.5) continue;
    refuse("{} weights are at least 50% zeros, and --sparsity is {}. Raise it, or leave it out.",
           name(*selection.pattern), sparsity);
  }
  return given_or(selection.sparsity, {0.5});
}

std::vector<Case> uniform_cases(const std::vector<Size>& sizes, const Selection& selection) {
  std::vector<Case> cases;
  for (const auto& [m, k] : sizes) {
    for (const double sparsity : uniform_sparsities(selection)) {
      cases.push_back(
          {{.m = m, .k = k, .sparsity = sparsity, .pattern = selection.pattern, .strays = selection.strays}});
    }
  }
  return cases;
}

void add_source(const Matrix& source, const std::string& name, bool only_mask, const Selection& selection,
                std::vector<Layer>& layers) {
  if (source.rows() == 0 || source.columns() == 0) {
    refuse("{} is {}x{}, so there is nothing to time. Give a matrix with elements.", name, source.rows(),
           source.columns());
  }
  for (const auto& [m, k] : chosen_sizes(selection, {source.rows(), source.columns()})) {
    layers.push_back({.m = m,
                      .k = k,
                      .source = source,
                      .only_mask = only_mask,
                      .name = name,
                      .with_uniform = selection.with_uniform,
                      .pattern = selection.pattern});
  }
}

std::vector<Layer> file_layers(const Selection& selection) {
  std::vector<Layer> layers;
  for (const auto& [name, matrix, only_mask] : selection.sources) {
    if (only_mask && !selection.sparsity.empty()) {
      refuse("{} is a mask, with no values to prune by. Leave out --sparsity.", selection.weights);
    }
    if (selection.sparsity.empty()) add_source(matrix, name, only_mask, selection, layers);
    for (const double sparsity : selection.sparsity) {
      const std::size_t first = layers.size();
      add_source(matrix, name, false, selection, layers);
      for (Layer& layer : std::span(layers).subspan(first)) layer.pruned_to = sparsity;
    }
  }
  return layers;
}

std::vector<Layer> dlmc_layers(const Selection& selection) {
  constexpr double kSameSparsity = 0.005;
  std::vector<Layer> layers;
  for (const std::string& file : mask_files(selection.weights)) {
    const Matrix mask = load_matrix(file);
    const double own = statistics(mask).sparsity();
    const auto matches = [own](double wanted) { return std::abs(own - wanted) <= kSameSparsity; };
    if (selection.sparsity.empty() || std::ranges::any_of(selection.sparsity, matches)) {
      add_source(mask, fs::path(file).lexically_relative(selection.weights), true, selection, layers);
    }
  }
  if (layers.empty()) {
    refuse("No mask in {} is within {} of a --sparsity given. Leave it out to time them all.", selection.weights,
           kSameSparsity);
  }
  return layers;
}

std::vector<Case> loaded_cases(std::vector<Layer> layers) {
  std::ranges::stable_sort(layers, {}, [](const Layer& layer) { return Size{layer.m, layer.k}; });
  std::vector<Case> cases;
  cases.reserve(layers.size());
  for (const Layer& layer : layers) cases.push_back({layer});
  return cases;
}

void require_own_shapes(const Selection& selection) {
  if (!selection.m.empty() || !selection.k.empty() || !selection.weights.empty()) {
    refuse("--suite {} has its own shapes and weights. Leave out --m, --k and --weights, or leave out --suite.",
           selection.suite);
  }
}

/// The attention and feed-forward layers of Llama 3 8B, and the widest of 70B.
std::vector<Case> llm_cases(const Selection& selection) {
  require_own_shapes(selection);
  return uniform_cases({{4096, 4096}, {14336, 4096}, {4096, 14336}, kWidestSize}, selection);
}

/// The four products of a block of OPT 30B, 66B and 175B, as in Flash-LLM's paper.
std::vector<Case> flash_llm_cases(Selection selection) {
  require_own_shapes(selection);
  if (!selection.pattern) selection.sparsity = given_or(selection.sparsity, {0.7, 0.8, 0.9});
  std::vector<Size> sizes;
  for (const std::int64_t h : {7168, 9216, 12288})
    sizes.insert(sizes.end(), {{3 * h, h}, {h, h}, {4 * h, h}, {h, 4 * h}});
  return uniform_cases(sizes, selection);
}

/// One block of Llama 3 8B: query, key and value together, then output, gate, up and down.
std::vector<Case> model_cases(const Selection& selection) {
  require_own_shapes(selection);
  std::vector<Case> cases;
  for (const double sparsity : uniform_sparsities(selection)) {
    Case& layers = cases.emplace_back();
    for (const auto& [m, k] : {Size{6144, 4096}, {4096, 4096}, {14336, 4096}, {14336, 4096}, {4096, 14336}}) {
      layers.push_back(
          {.m = m, .k = k, .sparsity = sparsity, .pattern = selection.pattern, .strays = selection.strays});
    }
  }
  return cases;
}

std::vector<Case> cube_cases(const Selection& selection) {
  if (!selection.k.empty() || !selection.weights.empty()) {
    refuse("--suite dense multiplies random cubes, whose sides --m lists. Leave out --k and --weights, or --suite.");
  }
  std::vector<Size> sizes;
  for (const std::int64_t side : given_or(selection.m, {1024, 2048, 4096, 8192})) {
    element_count({side, side});  // refuses a size past the limit
    sizes.emplace_back(side, side);
  }
  return uniform_cases(sizes, selection);
}

std::vector<Case> preparation_cases(Selection selection) {
  if (selection.layout == Layout::dense) {
    refuse("--suite prepare times packing, and the dense layout packs nothing. Leave out --layout.");
  }
  if (!selection.n.empty() || !selection.sparsity.empty() || !selection.weights.empty()) {
    refuse("--suite prepare prunes a random matrix and times no product. Leave out --n, --sparsity and --weights.");
  }
  selection.pattern = selection.pattern.value_or(Pattern::two_of_four);
  return uniform_cases(chosen_sizes(selection, kWidestSize), selection);
}

void require_few_combinations(const Selection& selection) {
  double combinations = 1;
  for (const std::size_t count : {selection.m.size(), selection.k.size(), selection.n.size(), selection.sparsity.size(),
                                  selection.sources.size()}) {
    combinations *= static_cast<double>(std::max<std::size_t>(count, 1));
  }
  require_few_enough(combinations);
}

}  // namespace

std::vector<std::string> mask_files(const std::string& folder) {
  if (folder.empty()) refuse("--suite dlmc needs its masks. Name a folder of .smtx files with --weights.");
  std::vector<fs::path> files;
  try {
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
      const bool hidden = entry.path().filename().string().starts_with('.');
      if (!hidden && io::known_format(entry.path()) == io::Format::smtx) files.push_back(entry.path());
    }
  } catch (const fs::filesystem_error& error) {
    refuse("Cannot list {}: {}. --suite dlmc needs a folder of .smtx files.", folder, error.code().message());
  }
  if (files.empty()) refuse("{} holds no .smtx file. Name a folder of DLMC masks.", folder);
  std::ranges::sort(files);
  return {files.begin(), files.end()};
}

/// The suite has both products of a layer of Qwen3-30B-A3B, and of Mixtral.
std::vector<Selection> parts_of(const Selection& selection) {
  if (lower_case(selection.suite) != "experts") return {selection};
  require_own_shapes(selection);
  if (selection.experts != 0 || selection.top != 0)
    refuse("--suite experts has its own --experts and --top. Leave them out.");
  std::vector<Selection> parts;
  for (const auto& [experts, top, hidden, inner] :
       {std::array<std::int64_t, 4>{128, 8, 2048, 768}, {8, 2, 4096, 14336}}) {
    for (const auto& [m, k] : {Size{2 * inner, hidden}, {hidden, inner}}) {
      Selection& part = parts.emplace_back(selection);
      part.suite.clear();
      part.m = {m};
      part.k = {k};
      part.n = given_or(selection.n, {1, 16, 256, 2048});
      part.experts = experts;
      part.top = top;
    }
  }
  return parts;
}

Terms select_terms(const Selection& selection) {
  if (selection.experts == 0 && selection.top == 0) return {};
  if (selection.top < 1 || selection.experts < std::max<std::int64_t>(selection.top, 2) ||
      selects_preparation(selection)) {
    refuse(
        "--experts is {} and --top {}, but a token goes to 1 or more of 2 or more experts. Give both, for a product.",
        selection.experts, selection.top);
  }
  return {.batch = selection.experts, .top = selection.top};
}

std::vector<Case> select_cases(const Selection& selection) {
  const std::string suite = lower_case(selection.suite);
  if (selection.strays > 0 && (!selection.pattern || !selection.weights.empty() || selects_preparation(selection))) {
    refuse(
        "--strays breaks the pattern of random weights in a product. Give --pattern, and no --weights or suite "
        "prepare.");
  }
  require_few_combinations(selection);
  if (suite == "llm") return llm_cases(selection);
  if (suite == "flash-llm") return flash_llm_cases(selection);
  if (suite == "model") return model_cases(selection);
  if (suite == "dense") return cube_cases(selection);
  if (suite == "dlmc") return loaded_cases(dlmc_layers(selection));
  if (selects_preparation(selection)) return preparation_cases(selection);
  if (!suite.empty())
    refuse("'{}' is not a suite. Choose llm, flash-llm, model, experts, dense, dlmc or prepare.", selection.suite);
  if (!selection.weights.empty()) return loaded_cases(file_layers(selection));
  return uniform_cases(chosen_sizes(selection, kDefaultSize), selection);
}

bool selects_preparation(const Selection& selection) { return lower_case(selection.suite) == "prepare"; }

Layout select_layout(const Selection& selection) {
  if (selection.layout != Layout::automatic) return selection.layout;
  if (selects_preparation(selection)) return Layout::two_of_four;
  const bool has_zeros = selection.pattern || std::ranges::any_of(selection.sparsity, [](double s) { return s > 0; });
  return lower_case(selection.suite) == "dense" && !has_zeros ? Layout::dense : Layout::automatic;
}

std::vector<std::int64_t> select_tokens(const Selection& selection) {
  if (lower_case(selection.suite) == "dense") return selection.n;
  if (lower_case(selection.suite) == "flash-llm") return given_or(selection.n, {8, 16, 32, 64});
  if (selection.suite.empty() || selects_preparation(selection)) return given_or(selection.n, {16});
  return given_or(selection.n, {1, 8, 16, 32, 64, 128, 256, 2048});
}

}  // namespace sievemm::bench
