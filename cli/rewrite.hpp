#pragma once

#include <string>
#include <vector>

#include "command.hpp"
#include "listing.hpp"

namespace sievemm::cli {

/// A command that copies a file, and changes the matrices that are chosen on the way: `prune`, `pack` and `unpack`.
class Rewrite : public Command {
 public:
  std::vector<Option> options() override;
  Status run(Report& report) final;

 private:
  /// Whether it is chosen from among several tensors when there is no --include.
  virtual bool chosen_by_default(const Matrix& /*matrix*/) const { return true; }
  /// Whether it is an error that none is chosen.
  virtual bool needs_a_matrix() const { return true; }
  /// Adds the changed matrix to `output` under the name in `row`, and fills `row` in, at the latest during the commit.
  virtual void rewrite(const Matrix& matrix, FileWriter& output, Listed& row) const = 0;

  bool chosen(const std::string& tensor_name, const StoredTensor& tensor, bool alone) const;
  void check_patterns(const FileReader& input, const Report& report) const;

  std::string input_;
  std::string output_;
  std::vector<std::string> include_;
  std::vector<std::string> exclude_;
};

/// Refuses to replace a file that the command reads.
void require_distinct(const std::string& output, const std::string& input);

}  // namespace sievemm::cli
