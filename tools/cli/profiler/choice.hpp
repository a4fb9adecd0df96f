#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>

namespace sievemm::cli::profiler {

/// Flags that an `Arguments:` line has, and that mean nothing to sievemm's kernels.
inline constexpr std::array kForeignFlags{"E",
                                          "cluster_m",
                                          "cluster_n",
                                          "cluster_k",
                                          "cluster_m_fallback",
                                          "cluster_n_fallback",
                                          "cluster_k_fallback",
                                          "split_k_mode",
                                          "raster_order",
                                          "swizzle_size",
                                          "use_pdl",
                                          "runtime_input_datatype_a",
                                          "runtime_input_datatype_b",
                                          "enable_sm90_mixed_dtype_shuffle_test"};

/// One value of each flag that was given.
struct Choice {
  std::map<std::string, std::string> values;  ///< by the flag's name, without its dashes

  bool has(const std::string& flag) const { return values.contains(flag); }
  /// In lower case; empty if it was not given.
  std::string word(const std::string& flag) const;
  std::optional<int> count(const std::string& flag) const;

  /// Whether it describes one of CUTLASS's kernels, which sievemm can only come near, rather than asking for one.
  bool is_pasted() const { return has("min_cc") || has("max_cc") || has("kernels"); }
  bool is_sparse() const;
};

}  // namespace sievemm::cli::profiler
