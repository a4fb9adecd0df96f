#include "cli/profiler/kernel_names.hpp"

#include <algorithm>
#include <vector>

#include "core/fail.hpp"
#include "core/numbers.hpp"

namespace sievemm::cli::profiler {
namespace {

using Words = std::vector<std::string_view>;

bool consists_of(std::string_view word, std::string_view letters) {
  return !word.empty() && word.find_first_not_of(letters) == std::string_view::npos;
}

/// Also those that sievemm lacks, so that they are refused and not passed over.
bool is_type(std::string_view word) {
  const std::size_t digit = word.find_first_of("0123456789");
  constexpr std::array<std::string_view, 10> kKinds{"f", "bf", "tf", "cf", "s", "u", "b", "e", "ue", "fe"};
  const bool is_numbered =
      digit != std::string_view::npos && word.size() - digit <= 3 && consists_of(word.substr(digit), "0123456789m");
  return word == "void" ||
         (is_numbered && std::ranges::count(kKinds, word.substr(0, digit)) > 0 && (word[0] != 's' || word.size() <= 3));
}

/// The types of A, B, C and D, as far as the name has them.
std::array<std::string_view, 4> types_in(const Words& words) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 5> kBlas{
      {{"sgemm", "f32"}, {"hgemm", "f16"}, {"dgemm", "f64"}, {"cgemm", "cf32"}, {"zgemm", "cf64"}}};
  const auto operation = std::ranges::find_if(words, [](std::string_view word) { return word.ends_with("gemm"); });
  std::string_view output;
  Words types;
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (const auto* blas = std::ranges::find(kBlas, *word, [](auto pair) { return pair.first; }); blas != kBlas.end()) {
      types.push_back(blas->second);
    } else if (is_type(*word) && operation != words.end() && word < operation) {
      output = *word;
    } else if (is_type(*word)) {
      types.push_back(*word);
    }
  }
  if (types.size() == 5) return {types[0], types[1], types[3], types[4]};
  if (types.empty()) return {"", "", "", output};
  return {types[0], "", "", output};
}

void add_tile(const Words& words, Choice& choice) {
  Words sides;
  for (const std::string_view word : words) {
    const Words parts = split(word, 'x');
    if (parts.size() < 2 || !consists_of(word, "0123456789x") || sides.size() > 2) continue;
    sides.insert(sides.end(), parts.begin(), parts.end());
  }
  constexpr std::array kNameFlags{"cta_m", "cta_n", "cta_k", "stages"};
  for (std::size_t i = 0; i < std::min(sides.size(), kNameFlags.size()); ++i)
    choice.values.emplace(kNameFlags[i], sides[i]);
}

}  // namespace

bool is_cutlass_name(std::string_view pattern) {
  return std::ranges::any_of(std::array{"cutlass", "gemm", "tensorop", "simt", "align"},
                             [&](const char* piece) { return pattern.find(piece) != std::string_view::npos; });
}

Choice with_kernel_name(Choice choice) {
  if (!choice.has("kernels")) return choice;
  std::string name = choice.word("kernels");
  std::ranges::replace(name, '*', '_');
  const Words words = split(name, '_');
  std::string_view orders;
  for (const std::string_view word : words) {
    for (const char* other : {"fprop", "grad", "conv", "syrk", "herk", "trmm", "symm", "grouped", "complex"}) {
      if (word.find(other) != std::string_view::npos)
        refuse("--kernels: '{}' is not a plain GEMM, which is all that sievemm has.", word);
    }
    if (word == "simt" || word == "tensorop" || word == "sptensorop") choice.values.emplace("op_class", word);
    if (word.ends_with("spgemm")) choice.values.emplace("gemm_kind", "spgemm");
    if (word.size() >= 2 && word.size() <= 3 && consists_of(word, "nt")) orders = word;
  }
  const std::array<std::string_view, 4> types = types_in(words);
  for (std::size_t i = 0; i < types.size(); ++i) {
    const std::string_view order = orders.substr(std::min({i, std::size_t{2}, orders.size()}), 1);
    if (types[i].empty() && order.empty()) continue;
    choice.values.emplace(std::string(1, "ABCD"[i]),
                          fmt::format("{}:{}", types[i].empty() ? "*" : types[i], order.empty() ? "*" : order));
  }
  add_tile(words, choice);
  return choice;
}

}  // namespace sievemm::cli::profiler
