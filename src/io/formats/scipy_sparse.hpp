// The arrays that scipy.sparse.save_npz stores for a matrix.
#pragma once

#include <functional>
#include <string>

#include "sievemm/matrix.hpp"

namespace sievemm::io {

/// Gives the array of that name, or refuses.
using ReadArray = std::function<ConstTensor(const std::string& name)>;

/// CSR, from any of the formats csr, csc, coo, bsr and dia. As in SciPy, entries may come in any order, and those of
/// one place are added.
Matrix read_scipy_sparse(const std::string& format, const ReadArray& read);

}  // namespace sievemm::io
