// What `sievemm tune` saves, and how a plan finds it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "cuda/jit/keyed_files.hpp"
#include "cuda/plan/problem.hpp"
#include "sievemm/matmul.hpp"

namespace sievemm::gpu {

/// All that a record is keyed on.
struct RecordKey {
  std::string gpu_name;
  plan::Problem problem;
  double sparsity = 0;  ///< for TiledOps::mask_class
};

/// A file for each key, so tuners that run at once lose nothing.
class TuningRecords {
 public:
  /// With an empty path there are none.
  explicit TuningRecords(std::filesystem::path folder) : files_(std::move(folder), ".tuning") {}

  /// $SIEVEMM_TUNING_DIR, else "tuning" in the kernel cache.
  static std::filesystem::path default_folder();
  /// Those of the default folder, or none with SIEVEMM_TUNING=off.
  static TuningRecords in_use();

  /// The winner for these tokens; else that for a rounded count up to the next power of two, if it cuts these into as
  /// many blocks. It is always one of the planner's own candidates: a record only points at one.
  std::optional<plan::Choice> find(const RecordKey& key) const;

  /// These throw SystemError if the folder can't be written.
  void require_writable() const;
  void save(const RecordKey& key, const plan::Choice& winner) const;

  const std::filesystem::path& folder() const { return files_.folder(); }

 private:
  std::optional<plan::Choice> find_for(const RecordKey& key, std::int64_t tuned_tokens) const;

  KeyedFiles files_;
};

/// The recorded winner if there is one and the options name no shape, else the planner's choice.
plan::Choice choose(const RecordKey& key, const PlanOptions& options, const TuningRecords& records);

}  // namespace sievemm::gpu
