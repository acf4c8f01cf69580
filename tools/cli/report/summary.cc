#include "tools/cli/report/summary.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "common_runtime/trace/progress_callback.h"
#include "common_runtime/trace/snapshot.h"
#include "stream_executor/base/messages.h"

namespace sluice::cli {
namespace {

using Owner = Summary::Owner;
using Piece = Summary::Piece;

constexpr size_t kEventsPerProgressCall = 512;

// Fills in the samples, the peak held and the peak's event.
void AddTimeline(const Snapshot& snapshot, size_t most_samples, Summary& summary) {
  summary.events_per_sample =
      std::max<uint64_t>((summary.events + most_samples - 1) / most_samples, 1);
  summary.peak.event = snapshot.earlier_events;
  uint64_t live = 0;
  for (const Snapshot::PlacedBlock& block : snapshot.earlier_blocks) live += block.bytes;
  uint64_t peak_live = live;
  for (size_t i = 0; i < snapshot.events.size(); ++i) {
    const Snapshot::Event& event = snapshot.events[i];
    live = event.is_free ? live - event.block.bytes : live + event.block.bytes;
    if (live > peak_live) {
      peak_live = live;
      summary.peak.event = snapshot.earlier_events + i + 1;
    }
    if (i % summary.events_per_sample == 0) summary.samples.push_back({live});
    Summary::Sample& sample = summary.samples.back();
    sample.least_live_bytes = std::min(sample.least_live_bytes, live);
    sample.most_live_bytes = std::max(sample.most_live_bytes, live);
    sample.most_held_bytes = std::max(sample.most_held_bytes, event.held_bytes);
    summary.peak_held_bytes = std::max(summary.peak_held_bytes, event.held_bytes);
  }
}

// A piece for each block that is live after the first `count` events, with the snapshot's owner.
std::vector<Piece> LiveBlocks(const Snapshot& snapshot, size_t count,
                              const ProgressCallback& progress) {
  std::vector<Piece> pieces;
  absl::flat_hash_set<uint64_t> freed;
  // The events are read backwards, so that only the blocks that are freed need to be remembered.
  auto add = [&](const Snapshot::PlacedBlock& block, uint64_t event) {
    if (freed.erase(block.address) != 0) return;
    pieces.push_back(
        {block.address, block.bytes, block.bytes, 1, block.owner, block.stream, event});
  };
  for (size_t i = count; i-- > 0;) {
    if (progress && i % kEventsPerProgressCall == 0) progress(count - i, count);
    const Snapshot::Event& event = snapshot.events[i];
    if (event.block.bytes == 0) continue;
    if (event.is_free) {
      freed.insert(event.block.address);
    } else {
      add(event.block, snapshot.earlier_events + i + 1);
    }
  }
  for (const Snapshot::PlacedBlock& block : snapshot.earlier_blocks) add(block, 0);
  absl::c_sort(pieces, [](const Piece& a, const Piece& b) { return a.address < b.address; });
  return pieces;
}

// Adds up `blocks` by owner, and makes each block's owner an index into the result.
std::vector<Owner> RankOwners(const Snapshot& snapshot, size_t most_owners,
                              std::vector<Piece>& blocks) {
  // One owner has every block when a framework makes all its calls from one line.
  const bool has_one_owner =
      snapshot.owners.size() == 2 &&
      absl::c_all_of(blocks, [](const Piece& block) { return block.owner == 1; });
  std::vector<Owner> owners;
  absl::flat_hash_map<std::string, uint32_t> by_name;
  // This cache saves making a name for every block.
  absl::flat_hash_map<std::pair<uint32_t, uint64_t>, uint32_t> by_key;
  for (Piece& block : blocks) {
    const std::string& tag = snapshot.owners[block.owner];
    const bool by_size = tag.empty() || has_one_owner;
    const auto [entry, is_new] = by_key.try_emplace({block.owner, by_size ? block.live_bytes : 0});
    if (is_new) {
      const std::string name = by_size
                                   ? absl::StrCat(tag.empty() ? "untagged" : tag, ", ",
                                                  internal::FormatBytes(block.live_bytes), " each")
                                   : tag;
      entry->second = by_name.try_emplace(name, owners.size()).first->second;
      if (entry->second == owners.size()) owners.push_back({name});
    }
    block.owner = entry->second;
    owners[block.owner].bytes += block.live_bytes;
    ++owners[block.owner].blocks;
  }

  absl::c_sort(owners, [](const Owner& a, const Owner& b) {
    return std::tie(b.bytes, a.name) < std::tie(a.bytes, b.name);
  });
  std::vector<uint32_t> rank(owners.size());
  for (size_t i = 0; i < owners.size(); ++i) {
    rank[by_name[owners[i].name]] = std::min(i, most_owners - 1);
  }
  for (Piece& block : blocks) block.owner = rank[block.owner];
  if (owners.size() <= most_owners) return owners;

  Owner rest{absl::StrCat("(", owners.size() - most_owners + 1, " other owners)")};
  for (; owners.size() >= most_owners; owners.pop_back()) {
    rest.bytes += owners.back().bytes;
    rest.blocks += owners.back().blocks;
  }
  owners.push_back(std::move(rest));
  return owners;
}

uint64_t GapBetween(const Piece& below, const Piece& above) {
  return above.address - (below.address + below.span_bytes);
}

// Joins neighbours into runs of about 1/`count` of the live bytes. Larger blocks stay alone, and
// the `count` widest gaps stay open if they are as large.
std::vector<Piece> JoinSmallBlocks(std::vector<Piece> blocks, uint64_t live_bytes, size_t count) {
  if (blocks.size() <= count) return blocks;
  const uint64_t run_bytes = live_bytes / count + 1;
  std::vector<uint64_t> gaps;
  for (size_t i = 1; i < blocks.size(); ++i) gaps.push_back(GapBetween(blocks[i - 1], blocks[i]));
  const auto last_open = gaps.begin() + static_cast<ptrdiff_t>(count - 1);
  absl::c_nth_element(gaps, last_open, std::greater<>());
  const uint64_t widest_joined_gap = std::max(*last_open, run_bytes);

  std::vector<Piece> runs;
  uint64_t largest_in_run = 0;
  for (const Piece& block : blocks) {
    if (runs.empty() || runs.back().live_bytes >= run_bytes || block.live_bytes >= run_bytes ||
        GapBetween(runs.back(), block) > widest_joined_gap) {
      runs.push_back({block.address});
      largest_in_run = 0;
    }
    Piece& run = runs.back();
    run.span_bytes = block.address + block.span_bytes - run.address;
    run.live_bytes += block.live_bytes;
    ++run.blocks;
    if (block.live_bytes > largest_in_run) {
      largest_in_run = block.live_bytes;
      std::tie(run.owner, run.stream, run.event) = std::tie(block.owner, block.stream, block.event);
    }
  }
  return runs;
}

Summary::Moment MomentAfter(const Snapshot& snapshot, size_t count, const SummaryLimits& limits,
                            const ProgressCallback& progress) {
  Summary::Moment moment{.event = snapshot.earlier_events + count};
  if (count > 0) {
    moment.held_bytes = snapshot.events[count - 1].held_bytes;
  } else if (!snapshot.events.empty()) {
    moment.held_bytes = snapshot.events.front().held_bytes;  // The nearest figure that there is.
  } else if (snapshot.refusal.has_value()) {
    moment.held_bytes = snapshot.refusal->held_bytes;
  }
  std::vector<Piece> blocks = LiveBlocks(snapshot, count, progress);
  for (const Piece& block : blocks) moment.live_bytes += block.live_bytes;
  moment.owners = RankOwners(snapshot, limits.owners, blocks);
  moment.pieces = JoinSmallBlocks(std::move(blocks), moment.live_bytes, limits.blocks);
  return moment;
}

// Cuts the list of owners from an allocator's message. The page has a fuller list.
std::string WithoutOwners(absl::string_view message) {
  const size_t start = message.find("\n  top owners:");
  const size_t end = message.find("\n  verdict:", start);
  if (end == absl::string_view::npos) return std::string(message);
  return absl::StrCat(message.substr(0, start), message.substr(end));
}

}  // namespace

Summary Summarize(const Snapshot& snapshot, const SummaryLimits& limits,
                  const ProgressCallback& progress) {
  Summary summary{.allocator = snapshot.allocator,
                  .limit_bytes = snapshot.limit_bytes,
                  .earlier_events = snapshot.earlier_events,
                  .events = snapshot.events.size()};
  AddTimeline(snapshot, limits.samples, summary);
  summary.peak =
      MomentAfter(snapshot, summary.peak.event - snapshot.earlier_events, limits, progress);
  if (const auto& refusal = snapshot.refusal) {
    Summary::Moment moment = MomentAfter(
        snapshot, snapshot.events.size() - refusal->later_events.value_or(0), limits, progress);
    ++moment.event;
    moment.held_bytes = refusal->held_bytes;
    summary.peak_held_bytes = std::max(summary.peak_held_bytes, refusal->held_bytes);
    summary.refusal = {refusal->bytes,
                       snapshot.owners[refusal->owner],
                       WithoutOwners(refusal->message),
                       std::move(moment),
                       snapshot.pools,
                       refusal->later_events.has_value()};
  }
  return summary;
}

}  // namespace sluice::cli
