// The benchmark's results as a table, as JSON, as CSV and as a page.
#pragma once

#include <compare>
#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "bench/bench.hpp"
#include "bench/timing/compute_peak.hpp"

namespace sievemm::bench {

/// The least time that a row could take, and what sets it.
struct Limit {
  double us = 0;
  const char* name = "memory";  ///< or "compute"
};

struct Report {
  Device device;
  std::string device_name;
  MemoryFloor floor;
  std::vector<Row> rows = {};
  std::vector<std::string> notes = {};  ///< such as why a peer is absent
  ComputePeak peak = {};
  std::string baseline = {};  ///< the name of the earlier run that the rows are compared with
  bool is_complete = false;
  int threads = 0;                   ///< of every provider on the CPU
  std::string instruction_set = {};  ///< sievemm's, on the CPU

  Limit limit_of(const Row& row) const;
};

/// The token counts that a mean covers.
struct Tokens {
  enum class Kind : std::uint8_t { all, group, one };

  Kind kind = Kind::all;
  std::int64_t least = 0;
  std::int64_t most = 0;

  friend auto operator<=>(const Tokens&, const Tokens&) = default;
};

/// The geometric mean of sievemm's speed-ups over one peer, at one type and sparsity.
struct Mean {
  std::string peer;
  std::string dtype;
  double sparsity = 0;
  Tokens tokens;
  double speedup = 0;
  int cases = 0;
};

/// In the order of Mean's fields. Masks that round to the same whole percentage count as one sparsity, and controls
/// don't count. The two groups are few tokens and many, where a run has both.
std::vector<Mean> summarize(const std::vector<Row>& rows);

/// The report's own notes, and those that its rows call for.
std::vector<std::string> all_notes(const Report& report);

// The table has fixed columns, so that each row can be printed when it is known.
std::string table_head(const Report& report);
std::string table_row(const Report& report, const Row& row);
std::string table_foot(const Report& report);

nlohmann::ordered_json to_json(const Report& report);
/// One of its `results`.
nlohmann::ordered_json to_json(const Report& report, const Row& row);
/// The JSON's `results`, with a column for each key.
std::string to_csv(const Report& report);
/// One file, with no script and nothing to fetch.
std::string to_html(const Report& report);

}  // namespace sievemm::bench
