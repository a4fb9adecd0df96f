// An input is two bytes that pick a true record, then a file. In it the bytes 1 to 4 stand for that record's key and
// its three lines, and a first line of `?` for the right checksum.
#include <algorithm>
#include <fstream>
#include <vector>

#include "cuda/jit/compiler.hpp"
#include "cuda/launch/tuning_records.hpp"
#include "cuda/plan/planner.hpp"
#include "harness.hpp"

/// Nothing is compiled here.
std::span<const sievemm::gpu::EmbeddedHeader> sievemm::gpu::embedded_headers() { return {}; }

namespace sievemm::fuzz {
namespace {

gpu::RecordKey key_of(unsigned char choice) {
  const kernels::Type type = (choice & 1) != 0 ? kernels::Type::f16 : kernels::Type::s8;
  const Layout layout = (choice & 2) != 0 ? Layout::dense : Layout::two_of_four;
  const std::int64_t tokens = std::int64_t{8} << (choice >> 3 & 7);
  return {
      "GPU",
      {{layout, type, type}, 4096, 4096, tokens, 1 << 24, {}, 132, 3e6, plan::target_of((choice & 4) != 0 ? 80 : 90)}};
}

std::string filled_in(std::string_view pattern, const std::filesystem::path& true_record) {
  std::vector<std::string> lines;
  std::ifstream record(true_record);
  for (std::string line; std::getline(record, line);) lines.push_back(line);
  std::string text;
  for (const char c : pattern) text += c >= 1 && c <= 4 ? lines.at(c) : std::string(1, c);
  return text.starts_with("?\n") ? gpu::digest(text.substr(2)) + text.substr(1) : text;
}

}  // namespace

void run(std::string_view input) {
  if (input.size() < 2) return;
  const gpu::RecordKey key = key_of(input[0]);
  const std::vector<plan::Choice> candidates = plan::candidates(key.problem, {});
  const gpu::TuningRecords records(scratch_folder());
  records.save(key, candidates[static_cast<unsigned char>(input[1]) % candidates.size()]);
  const std::filesystem::path file = *std::filesystem::directory_iterator(scratch_folder());
  write_file(file, filled_in(input.substr(2), file));

  gpu::KeyedFiles::value_in(file);
  if (const std::optional<plan::Choice> found = records.find(key)) {
    const auto is_found = [&](const plan::Choice& one) {
      return one.config == found->config && one.sharing == found->sharing && one.parts == found->parts;
    };
    require(std::ranges::any_of(candidates, is_found), "a record only points at a candidate");
  }
  std::filesystem::remove(file);
}

}  // namespace sievemm::fuzz
