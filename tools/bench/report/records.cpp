// JSON and CSV. Scripts rely on these keys: add to them, and never change one.
#include "bench/report/json.hpp"
#include "bench/report/report.hpp"

namespace sievemm::bench {
namespace {

template <class Number>
Json positive_or_null(Number number) {
  return number > 0 ? Json(number) : Json();
}

void add_terms(const Row& row, Json& json) {
  const Terms& terms = row.problem.terms;
  json["alpha"] = terms.alpha;
  json["beta"] = terms.beta;
  json["batch"] = terms.batch;
  json["top"] = positive_or_null(terms.top);
  json["terms"] = or_null(describe(terms));
}

void add_trust(const Report& report, const Row& row, Json& json) {
  const Sampling sampling = row.us ? row.sampling : Sampling();
  const Limit limit = report.limit_of(row);
  json["spread"] = or_null(sampling.spread);
  json["samples"] = positive_or_null(sampling.samples);
  json["launches"] = positive_or_null(sampling.launches);
  json["clock_mhz"] = sampling.clock ? Json(sampling.clock->megahertz) : Json();
  json["throttled"] = sampling.clock ? Json(!sampling.clock->throttle.empty()) : Json();
  json["throttle"] = sampling.clock ? or_null(sampling.clock->throttle) : Json();
  json["flops"] = positive_or_null(row.flops);
  json["limit"] = row.us ? Json(limit.name) : Json();
  json["limit_share"] = row.us ? Json(limit.us / *row.us) : Json();
  json["cutlass_failures"] = or_null(row.cutlass_failures);
  json["old_us"] = row.comparison ? Json(row.comparison->old_us) : Json();
  json["change"] = row.comparison ? Json(name(row.comparison->change)) : Json();
}

void add_quantization(const std::optional<QuantizeOptions>& how, Json& json) {
  json["weight_format"] = how ? Json(name(how->format)) : Json();
  json["group"] = how ? Json(name(how->group.value())) : Json();
  json["zero_points"] = how ? Json(how->zero_points) : Json();
}

Json record_of(const Mean& mean) {
  Json json{{"peer", mean.peer}, {"dtype", mean.dtype}, {"sparsity", mean.sparsity}};
  if (mean.tokens.kind == Tokens::Kind::group) {
    json["n_from"] = mean.tokens.least;
    json["n_to"] = mean.tokens.most;
  } else {
    json["n"] = positive_or_null(mean.tokens.least);
  }
  json["speedup"] = mean.speedup;
  json["cases"] = mean.cases;
  return json;
}

}  // namespace

Json to_json(const Report& report, const Row& row) {
  const std::optional<Verification>& verification = row.verification;
  const double floor_us = report.floor.us(row.bytes);
  Json json;
  json["provider"] = row.provider;
  json["device"] = name(report.device);
  json["m"] = positive_or_null(row.problem.m);
  json["k"] = positive_or_null(row.problem.k);
  json["n"] = positive_or_null(row.problem.n);
  json["dtype"] = row.problem.types.operands_name();
  json["out_dtype"] = row.is_product() ? Json(name(row.problem.types.output)) : Json();
  json["sparsity"] = row.sparsity;
  json["weights"] = or_null(row.weights);
  json["layout"] = row.layout;
  json["us"] = or_null(row.us);
  json["us_serial"] = or_null(row.us_serial);
  json["speedup"] = or_null(row.speedup());
  json["bytes"] = positive_or_null(row.bytes);
  json["weight_bytes"] = positive_or_null(row.weight_bytes);
  json["floor_us"] = row.bytes > 0 ? Json(floor_us) : Json();
  json["floor_share"] = row.us ? Json(floor_us / *row.us) : Json();
  json["copies"] = row.bytes > 0 ? Json(Rotation(row.weight_bytes).copies) : Json();
  json["verified"] = row.verified();
  json["verdict"] = verification ? Json(name(verification->verdict)) : Json();
  json["max_error"] = verification ? Json(verification->max_error) : Json();
  json["kernel"] = or_null(row.kernel);
  json["reason"] = or_null(verification && !row.verified() ? verification->explanation : row.why_not_run);
  json["operation"] = name(row.operation);
  json["fast_accumulation"] = row.problem.types.precision == Precision::fast_accumulation;
  json["uniform_us"] = or_null(row.uniform_us);
  add_terms(row, json);
  add_trust(report, row, json);
  add_quantization(row.quantization, json);
  return json;
}

Json to_json(const Report& report) {
  Json json;
  json["device"] = name(report.device);
  json["device_name"] = report.device_name;
  json["threads"] = positive_or_null(report.threads);
  json["instruction_set"] = or_null(report.instruction_set);
  json["memory_floor"] = {{"launch_us", report.floor.launch_us},
                          {"bytes_per_second", report.floor.bytes_per_second},
                          {"median_bytes_per_second", positive_or_null(report.floor.median_bytes_per_second)}};
  json["peak_flops"] = {{"f32", positive_or_null(report.peak.f32)},
                        {"tensor_f16", positive_or_null(report.peak.tensor_f16)}};
  json["complete"] = report.is_complete;
  json["results"] = Json::array();
  for (const Row& row : report.rows) json["results"].push_back(to_json(report, row));
  json["summary"] = Json::array();
  json["token_groups"] = Json::array();
  for (const Mean& mean : summarize(report.rows)) {
    json[mean.tokens.kind == Tokens::Kind::group ? "token_groups" : "summary"].push_back(record_of(mean));
  }
  json["notes"] = all_notes(report);
  return json;
}

std::string to_csv(const Report& report) {
  Json records = Json::array();
  for (const Row& row : report.rows) records.push_back(to_json(report, row));
  return csv_of(records);
}

}  // namespace sievemm::bench
