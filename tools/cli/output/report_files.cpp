#include "cli/output/report_files.hpp"

#include <filesystem>

#include "core/context.hpp"
#include "io/inputs.hpp"
#include "io/output_file.hpp"

namespace sievemm::cli {
namespace {

/// Neither need exist yet.
bool same_place(const std::filesystem::path& first, const std::filesystem::path& second) {
  return first.filename() == second.filename() &&
         io::same_file(absolute(first).parent_path(), absolute(second).parent_path());
}

}  // namespace

void ReportFiles::add(const std::string& path, std::function<std::string()> contents) {
  if (path.empty()) refuse("A report's file has an empty name. Give it one.");
  about(path, [&] {
    const io::OutputFile trial({path, inputs_});
    for (const File& other : files_) {
      if (same_place(other.destination.path(), path)) refuse("Two reports would go to this file. Give each its own.");
    }
    files_.push_back({trial.destination(), std::move(contents)});
  });
}

void ReportFiles::save() {
  const auto start = std::chrono::steady_clock::now();
  for (File& file : files_) {
    file.destination = about(file.destination.path(), [&] {
      io::OutputFile output(file.destination);
      output.write_at(0, file.contents());
      output.commit();
      return output.destination();
    });
  }
  due_ = start + 20 * (std::chrono::steady_clock::now() - start);
}

void ReportFiles::save_if_due() {
  if (std::chrono::steady_clock::now() >= due_) save();
}

}  // namespace sievemm::cli
