// What `inspect` says of the layout that `auto` would take.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/command.hpp"
#include "cli/output/table.hpp"
#include "sievemm/io.hpp"
#include "sievemm/layouts.hpp"

namespace sievemm::cli {

struct Advice {
  std::string dtype;  ///< that it would be multiplied in, as --dtype spells it
  bool is_converted = false;
  LayoutEstimate estimate;
};

Json to_json(const Advice& advice);

class Adviser {
 public:
  /// Appends --tokens, --dtype, --arch and --device.
  void add_options(std::vector<Option>& options);
  /// Checks the options, before the rest is called.
  void settle();

  /// Empty for a tensor that can't be a W.
  std::optional<Advice> advise(const StoredTensor& tensor) const;

  std::vector<Column> columns() const;
  std::vector<std::string> cells(const std::optional<Advice>& advice) const;
  /// What the estimates are for, under the table and in JSON.
  std::string legend() const;
  Json target() const;

 private:
  bool is_for_cpu() const { return query_.device && !query_.device->is_cuda(); }
  /// The fewest and the most tokens, as places in LayoutEstimate::products.
  std::vector<std::size_t> shown_products() const;

  LayoutQuery query_;
  bool has_arch_ = false;
  std::string device_name_;
  std::vector<std::int64_t> weighed_tokens_;
};

}  // namespace sievemm::cli
