// The tuner's results as a table, as JSON and as CSV.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tune/tuner.hpp"

namespace sievemm::tune {

/// The geometric mean of the untuned time over the tuned one. Empty if no result has both.
std::optional<double> mean_ratio(std::span<const Result> results);

/// A sentence for each candidate that was not verified.
std::vector<std::string> failures(const Result& result);

// The table has fixed columns, so that each row can be printed when it is known.
std::string table_head();
std::string table_row(const Result& result);
std::string table_foot(std::span<const Result> results);

/// An object for each result.
nlohmann::ordered_json to_json(std::span<const Result> results);
/// A line for each candidate of each result.
std::string to_csv(std::span<const Result> results);

}  // namespace sievemm::tune
