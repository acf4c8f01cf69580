// Which of a device's addresses have no memory for now, and which streams have used those that can
// lose it. This is how a use of a sleeping pool becomes a status, and how a pool that goes to sleep
// knows which streams to wait for.
//
// It goes by addresses, and not by slots, so that it covers every kind of block: an adaptor's, a
// graph's and a raw one too. A *tract* is one reservation of addresses, and a *territory* is all
// the tracts of one pool.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/base/optimization.h"
#include "absl/base/thread_annotations.h"
#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "stream_executor/base/address_range.h"
#include "stream_executor/base/spin_lock.h"
#include "stream_executor/core/order/timeline.h"

namespace sluice::internal {

// Thread-safe, and makes no driver call.
class Territories {
 public:
  // Only this class touches its fields, under the lock. It outlives its tracts.
  class Territory {
   public:
    // The name is for messages: "the pool 'weights'".
    Territory(std::string name, bool reserves_users)
        : name_(std::move(name)), reserves_users_(reserves_users) {}

   private:
    friend class Territories;
    const std::string name_;
    const bool reserves_users_;
    bool is_asleep_ = false;
    uint64_t discards_ = 0;
    // With their reservations.
    absl::flat_hash_map<Timeline*, std::shared_ptr<void>> users_;
    absl::flat_hash_set<uint64_t> tract_starts_;
  };

  // Some bytes that work needs to have memory. A kernel's argument needs none in particular, since
  // the kernel may use only part of it, and has an empty range.
  struct Claim {
    template <typename Hash>
    friend Hash AbslHashValue(Hash hash, const Claim& claim) {
      return Hash::combine(std::move(hash), claim.territories, claim.range.start,
                           claim.range.bytes);
    }
    friend bool operator==(const Claim& a, const Claim& b) {
      return a.territories == b.territories && a.range == b.range;
    }

    Territories* territories = nullptr;
    AddressRange range;
  };

  void AddTract(Territory& territory, AddressRange range);
  void RemoveTract(uint64_t start);
  // For a tract that holds one growable block: only its first `bytes` may be used.
  void SetUsableBytes(uint64_t start, uint64_t bytes);
  void SetAsleep(Territory& territory, bool is_asleep);
  // How often the contents at `address` have been discarded.
  void CountDiscard(Territory& territory);
  uint64_t DiscardsAt(uint64_t address);

  std::vector<AddressRange> TractsOf(const Territory& territory);
  // Every timeline that NoteUser has been given for it. A timeline stays a user when it passes to a
  // later stream, as it stays a slot's. So a pool that is likely to sleep reserves its users.
  std::vector<Timeline*> UsersOf(const Territory& territory);

  // A call that enqueues work takes these three steps: it opens a Timeline::Call, notes itself as a
  // user, and checks. A pool falls asleep, lists its users, and waits for their calls. So either
  // the call is refused, or the pool waits for its work.

  // `user` may be any device's. Addresses in no tract are ignored.
  void NoteUser(uint64_t address, Timeline& user);
  // FailedPrecondition for a sleeping pool's addresses, and OutOfRange past a block's usable bytes.
  absl::Status Check(AddressRange claimed) {
    return ABSL_PREDICT_TRUE(sleepers_ == 0 && (growables_ == 0 || claimed.bytes == 0))
               ? absl::OkStatus()
               : CheckSlowly(claimed);
  }
  bool has_sleepers() const { return ABSL_PREDICT_FALSE(sleepers_ > 0); }

  // For a graph, which checks at each launch: an equivalent claim that many others share. Nothing
  // if the memory cannot be lost.
  std::optional<Claim> Condense(AddressRange claimed);

 private:
  // It is reused, but never destroyed, so that NoteUser can read it without the lock.
  struct Tract {
    bool Has(uint64_t address) const {
      return address - start.load(std::memory_order_relaxed) <
             bytes.load(std::memory_order_relaxed);
    }

    std::atomic<uint64_t> start{0};
    std::atomic<uint64_t> bytes{0};
    std::optional<uint64_t> usable_bytes;
    Territory* territory = nullptr;
  };

  Tract* Find(uint64_t address) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  absl::Status CheckSlowly(AddressRange claimed);

  // These two are written under the lock.
  std::atomic<int> sleepers_{0};
  std::atomic<int> growables_{0};
  // By the index of a timeline: that timeline, and the tract of which it was last noted a user.
  struct Noted {
    std::atomic<const Timeline*> user{nullptr};
    std::atomic<const Tract*> tract{nullptr};
  };
  std::array<Noted, Timeline::kBitCount> latest_;

  SpinLock lock_;
  absl::btree_map<uint64_t, Tract*> by_end_ ABSL_GUARDED_BY(lock_);
  std::deque<Tract> tracts_ ABSL_GUARDED_BY(lock_);
  std::vector<Tract*> unused_ ABSL_GUARDED_BY(lock_);
};

}  // namespace sluice::internal
