#include "cli/tensors/listing.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "sparsity/elements.hpp"

namespace sievemm::cli {
namespace {

bool is_2_4(const Listed& tensor) { return tensor.shape.size() >= 2 && tensor.statistics && tensor.statistics->is_2_4; }

std::string form_cell(const Listed& tensor) {
  const std::optional<QuantizeOptions>& how = tensor.quantization;
  if (!how) return std::string(name(tensor.form));
  return fmt::format("{}/{}{}", name(how->format), name(how->group.value()), how->zero_points ? "+z" : "");
}

}  // namespace

std::vector<Column> listing_columns() {
  return {{"tensor"}, {"shape"}, {"type"}, {"form"}, {"nonzeros", Align::right}, {"sparsity", Align::right}, {"2:4"}};
}

Json to_json(const Listed& tensor) {
  const std::optional<Statistics>& counts = tensor.statistics;
  const std::optional<QuantizeOptions>& how = tensor.quantization;
  return {{"name", tensor.name},
          {"shape", tensor.shape},
          {"dtype", name(tensor.dtype)},
          {"form", name(tensor.form)},
          {"nonzeros", counts ? Json(counts->nonzeros) : Json()},
          {"sparsity", counts ? Json(counts->sparsity()) : Json()},
          {"is_2_4", is_2_4(tensor)},
          {"weight_format", how ? Json(name(how->format)) : Json()},
          {"group", how ? Json(name(how->group.value())) : Json()},
          {"zero_points", how ? Json(how->zero_points) : Json()}};
}

std::vector<std::string> to_cells(const Listed& tensor) {
  const std::optional<Statistics>& counts = tensor.statistics;
  return {tensor.name,
          to_string(tensor.shape),
          std::string(name(tensor.dtype)),
          form_cell(tensor),
          counts ? std::to_string(counts->nonzeros) : "-",
          counts ? format_percent(counts->sparsity()) : "-",
          is_2_4(tensor) ? "yes" : "no"};
}

Listed describe(const std::string& tensor_name, const StoredTensor& tensor) {
  Listed listed = {tensor_name, shape_of(tensor), dtype_of(tensor)};
  if (!is_numeric(listed.dtype)) return listed;
  if (const auto* matrix = std::get_if<Matrix>(&tensor)) {
    listed.form = form_kind(*matrix);
    listed.statistics = statistics(*matrix);
    if (const auto* form = std::get_if<QuantizedForm>(&matrix->form())) {
      listed.quantization = {form->format, form->group, form->zero_points.has_value()};
    }
  } else {
    listed.statistics = tensor_statistics(std::get<ConstTensor>(tensor));
  }
  return listed;
}

void report_tensors(const std::vector<Listed>& tensors, const Written& output, Report& report) {
  Table table(listing_columns());
  Json object = {{"tensors", Json::array()}};
  for (const Listed& tensor : tensors) {
    table.add_row(to_cells(tensor));
    object["tensors"].push_back(to_json(tensor));
  }
  report.print(table.text());
  report.print_line(fmt::format("Wrote {} ({}).", output.path, format_bytes(output.bytes)));
  object["output"] = output.path;
  object["bytes"] = output.bytes;
  report.set_json(object);
}

}  // namespace sievemm::cli
