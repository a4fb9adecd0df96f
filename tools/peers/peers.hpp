// The libraries that the benchmark compares sievemm with. Only the command links this folder, and each library is
// opened at run time, so none is needed to build or to run.
#pragma once

#include <memory>

#include "bench/peer.hpp"

namespace sievemm::peers {

// Each throws SystemError, with a remedy, where the library is missing.
std::shared_ptr<const bench::Peer> open_cublaslt(Device device);
std::shared_ptr<const bench::Peer> open_cusparselt(Device device);
std::shared_ptr<const bench::Peer> open_cusparse(Device device);
std::shared_ptr<const bench::Peer> open_openblas(int threads);

}  // namespace sievemm::peers
