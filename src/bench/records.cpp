// JSON and CSV. Scripts rely on these keys: add to them, and never change one.
#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <string_view>

#include "bench/report.hpp"

namespace sievemm::bench {
namespace {

using Json = nlohmann::ordered_json;

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json record(const Report& report, const Row& row) {
  const std::optional<Verification>& verification = row.verification;
  const double floor_us = report.floor.us(row.bytes());
  Json json;
  json["provider"] = row.provider;
  json["device"] = name(report.device);
  json["m"] = row.problem.m;
  json["k"] = row.problem.k;
  json["n"] = row.problem.n;
  json["dtype"] = name(row.problem.types.operands);
  json["out_dtype"] = name(row.problem.types.output);
  json["sparsity"] = row.sparsity;
  json["weights"] = or_null(row.weights);
  json["layout"] = row.layout;
  json["us"] = or_null(row.us);
  json["us_serial"] = or_null(row.us_serial);
  json["speedup"] = or_null(row.speedup);
  json["bytes"] = row.bytes();
  json["weight_bytes"] = row.weight_bytes;
  json["floor_us"] = floor_us;
  json["floor_share"] = row.us ? Json(floor_us / *row.us) : Json();
  json["copies"] = Rotation(row.weight_bytes).copies;
  json["verified"] = row.verified();
  json["verdict"] = verification ? Json(name(verification->verdict)) : Json();
  json["max_error"] = verification ? Json(verification->max_error) : Json();
  json["kernel"] = or_null(row.kernel);
  json["reason"] = or_null(verification && !row.verified() ? verification->explanation : row.why_not_run);
  return json;
}

std::string csv_field(const Json& value) {
  if (value.is_null()) return "";
  if (!value.is_string()) return value.dump();
  std::string text = value.get<std::string>();
  // A spreadsheet would run a file name that starts like a formula.
  if (text.find_first_of("=+-@\t\r") == 0) text.insert(text.begin(), '\'');
  if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

}  // namespace

Json to_json(const Report& report) {
  Json json;
  json["device"] = name(report.device);
  json["device_name"] = report.device_name;
  json["memory_floor"] = {{"launch_us", report.floor.launch_us}, {"bytes_per_second", report.floor.bytes_per_second}};
  json["results"] = Json::array();
  for (const Row& row : report.rows) json["results"].push_back(record(report, row));
  json["summary"] = Json::array();
  for (const Mean& mean : summarize(report.rows)) {
    json["summary"].push_back(
        {{"sparsity", mean.sparsity}, {"n", or_null(mean.tokens)}, {"speedup", mean.speedup}, {"cases", mean.cases}});
  }
  json["notes"] = all_notes(report);
  return json;
}

std::string to_csv(const Report& report) {
  std::string head;
  std::string body;
  for (const Row& row : report.rows) {
    std::vector<std::string> keys;
    std::vector<std::string> fields;
    const Json json = record(report, row);
    for (const auto& [key, value] : json.items()) {
      keys.push_back(key);
      fields.push_back(csv_field(value));
    }
    head = fmt::format("{}\n", fmt::join(keys, ","));
    body += fmt::format("{}\n", fmt::join(fields, ","));
  }
  return head + body;
}

}  // namespace sievemm::bench
