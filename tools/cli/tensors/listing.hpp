#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/output/report.hpp"
#include "cli/output/table.hpp"
#include "sievemm/io.hpp"
#include "sievemm/quantize.hpp"
#include "sievemm/statistics.hpp"

namespace sievemm::cli {

/// A row in the report of `inspect`, `prune`, `pack` or `unpack`.
struct Listed {
  std::string name;
  Shape shape;
  DType dtype = DType::f32;
  FormKind form = FormKind::dense;
  std::optional<Statistics> statistics = {};  ///< empty for a type that has no real values
  std::optional<QuantizeOptions> quantization = {};
};

struct Written {
  std::string path;
  std::int64_t bytes = 0;
};

Listed describe(const std::string& tensor_name, const StoredTensor& tensor);

std::vector<Column> listing_columns();
std::vector<std::string> to_cells(const Listed& tensor);
Json to_json(const Listed& tensor);

void report_tensors(const std::vector<Listed>& tensors, const Written& output, Report& report);

}  // namespace sievemm::cli
