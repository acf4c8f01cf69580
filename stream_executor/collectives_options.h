#pragma once

#include <cstdint>
#include <string>

#include "absl/time/time.h"

namespace sluice {

// Later releases may add reductions.
enum class Reduction : uint8_t {
  // Integers wrap around.
  kSum,
  kProduct,
  kMin,
  kMax,
  // Not for integers.
  kMean,
};

struct CommunicatorOptions {
  // From one call of Communicator::CreateId. It and `rank_count` are the same on every rank.
  std::string id;
  // From 0 to rank_count - 1, and different on every rank.
  int rank = 0;
  int rank_count = 1;
  // How long Create waits for the other ranks. Both timeouts are positive, and may be infinite.
  absl::Duration join_timeout = absl::Minutes(5);
  // How long one operation may take, from when its stream's earlier work and this rank's earlier
  // operations have finished. The wait for a peer that is still busy with its own work counts. An
  // exit waits as long for a peer to receive what this rank has sent.
  absl::Duration operation_timeout = absl::Minutes(5);
};

}  // namespace sluice
