// What `verify` found, as text, as JSON and as a page.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/output/report.hpp"
#include "sievemm/examine.hpp"

namespace sievemm::cli {

struct ExaminedFile {
  std::string spec;
  DType dtype;
  Verification verification;
  Measures measures;
  std::optional<Diagnosis> diagnosis;
  ErrorMap map = {};  ///< only for a page
};

struct Findings {
  std::string operands;  ///< their files, shapes and types
  Device device;
  CutlassRule rule;
  std::vector<ExaminedFile> results = {};     ///< Y, and then the other of --against
  std::optional<Difference> difference = {};  ///< between those two
};

/// A figure, with what it means.
struct Figure {
  std::string label;
  std::string text;
};

std::vector<Figure> figures_of(const ExaminedFile& result, const CutlassRule& rule);
std::vector<Figure> figures_of(const Difference& difference, const CutlassRule& rule);
/// Which of two results are right.
std::string conclusion_of(const Findings& findings);

std::string to_text(const Findings& findings);
Json to_json(const Findings& findings);
std::string to_html(const Findings& findings);

}  // namespace sievemm::cli
