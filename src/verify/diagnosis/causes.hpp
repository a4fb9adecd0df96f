// Each function tries one family of causes on a result with a bad element, and returns the one that fits.
#pragma once

#include "verify/diagnosis/evidence.hpp"

namespace sievemm::verifier {

/// A term of the epilogue that is left out, applied twice, out of order, or along the tokens.
std::optional<Diagnosis> find_misused_term(const Evidence& evidence);
std::optional<Diagnosis> find_other_activation(const Evidence& evidence);
std::optional<Diagnosis> find_rounding(const Evidence& evidence);

/// A constant factor that no shortcut's losses could pass for.
std::optional<Diagnosis> find_plain_scale(const Evidence& evidence);
std::optional<Diagnosis> find_any_scale(const Evidence& evidence);
std::optional<Diagnosis> find_offset(const Evidence& evidence);

/// A quantised W whose codes, scales or zero points were misread.
std::optional<Diagnosis> find_misread_weights(const Evidence& evidence);

std::optional<Diagnosis> find_transposed(const Evidence& evidence);
std::optional<Diagnosis> find_swapped(const Evidence& evidence);
std::optional<Diagnosis> find_stale_accumulator(const Evidence& evidence);

/// A range that is left out or added twice, in a result that is known to be at fault.
std::optional<Diagnosis> find_range_of_k(const Evidence& evidence);
/// One that fits too well for any honest result, however alike its rows or tokens err.
std::optional<Diagnosis> find_proven_range_of_k(const Evidence& evidence);

std::optional<Diagnosis> find_shortcut(const Evidence& evidence);

std::optional<Diagnosis> find_unwritten(const Evidence& evidence);
/// A tile or an edge with so many bad elements that chance did not gather them.
std::optional<Diagnosis> find_solid_region(const Evidence& evidence);
std::optional<Diagnosis> find_any_region(const Evidence& evidence);

/// "rows 16 to 31 of tokens 0 to 7", or "all of Y": where the bad elements are.
std::string describe_region(const Evidence& evidence);

/// "row 5" or "rows 16 to 31".
std::string describe(std::string_view noun, Range range);

}  // namespace sievemm::verifier
