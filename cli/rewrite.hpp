#pragma once

#include <string>
#include <vector>

#include "chooser.hpp"
#include "command.hpp"
#include "listing.hpp"

namespace sievemm::cli {

/// A command that copies a file, and changes the matrices that are chosen on the way: `prune`, `pack` and `unpack`.
class Rewrite : public Command {
 public:
  std::vector<Option> options() override;
  Status run(Report& report) final;

 private:
  /// Refuses options that don't go together.
  virtual void check_options() const {}
  virtual Taken taken() const { return Taken::matrices; }
  /// Whether it is an error that none is chosen.
  virtual bool needs_a_matrix() const { return true; }
  /// Refuses a chosen matrix that the command can't take. `subject` names it and its file.
  virtual void require_fit(const Matrix& /*matrix*/, const std::string& /*subject*/) const {}
  /// Adds the changed matrix to `output` under the name in `row`, and fills `row` in, at the latest during the commit.
  virtual void rewrite(const Matrix& matrix, FileWriter& output, Listed& row) const = 0;

  Chooser chooser_;
  std::string output_;
};

/// Refuses to replace a file that the command reads.
void require_distinct(const std::string& output, const std::string& input);

}  // namespace sievemm::cli
