#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cli/command.hpp"
#include "cli/tensors/chooser.hpp"
#include "cli/tensors/listing.hpp"

namespace sievemm::cli {

/// A matrix or a stack of experts that a command is to change.
struct Chosen {
  const Source& source;
  const std::string& name;
  /// As it is stored. To be measured, and not kept: only one tensor is in memory at a time.
  const StoredTensor& tensor;
  /// Reads it again, when its turn comes to be written.
  std::function<StoredTensor()> again;
};

/// Adds it unchanged, in its smallest form, which it returns.
FormKind add_packed(const Chosen& chosen, TensorWriter& output);

/// A command that copies a file or a checkpoint, and changes the matrices that are chosen on the way: `prune`, `pack`
/// and `unpack`. A first pass checks every tensor and lays the output out, and a second writes it.
class Rewrite : public Command {
 public:
  std::vector<Option> options() override;
  Status run(Report& report) final;

 private:
  /// Refuses options that don't go together.
  virtual void check_options() const {}
  virtual void check_input(const Source& /*input*/) const {}
  virtual Taken taken() const = 0;
  virtual QuantizedOutput quantized_output() const { return QuantizedOutput::as_stored; }
  /// Adds the changed matrix to `output`, and fills `row` in, at the latest during the commit.
  virtual void rewrite(const Chosen& chosen, TensorWriter& output, Listed& row) const = 0;

  Chooser chooser_;
  std::string output_;
};

}  // namespace sievemm::cli
