#include "common_runtime/trace/snapshot_reader.h"

#include <sys/stat.h>

#include <cstdint>
#include <iterator>
#include <string>
#include <utility>

#include "absl/container/btree_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "absl/strings/strip.h"
#include "common_runtime/trace/line_reader.h"
#include "common_runtime/trace/progress_callback.h"
#include "common_runtime/trace/snapshot.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/base/quote.h"
#include "stream_executor/out_of_memory.h"
#include "stream_executor/status_macros.h"

namespace sluice {
namespace {

using internal::LineReader;
using internal::Quote;

// No program makes this many calls, and the report's script can still hold the count exactly.
constexpr uint64_t kMostEarlierEvents = uint64_t{1} << 52;

template <typename... Pieces>
absl::Status Invalid(const Pieces&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat(pieces...));
}

// A line, taken a word at a time. `what` names a word in an error.
class Words {
 public:
  explicit Words(absl::string_view line) : rest_(absl::StripLeadingAsciiWhitespace(line)) {}

  absl::string_view Next() {
    const absl::string_view word = rest_.substr(0, rest_.find(' '));
    rest_.remove_prefix(word.size());
    absl::ConsumePrefix(&rest_, " ");
    return word;
  }

  absl::StatusOr<uint64_t> Number(absl::string_view what, uint64_t most = UINT64_MAX) {
    const absl::string_view word = Next();
    if (uint64_t value = 0; absl::SimpleAtoi(word, &value) && value <= most) return value;
    return Invalid(what, " ", Quote(word), " is not a number from 0 to ", most);
  }

  absl::StatusOr<uint64_t> Address() {
    const absl::string_view word = Next();
    if (uint64_t value = 0; absl::SimpleHexAtoi(word, &value)) return value;
    return Invalid("the address ", Quote(word), " is not a 64-bit hexadecimal number");
  }

  // Returns the rest of the line, with its escapes expanded.
  absl::StatusOr<std::string> Text() const {
    if (std::string text; absl::CUnescape(rest_, &text)) return text;
    return Invalid(Quote(rest_), " has a backslash that starts no C escape");
  }

 private:
  absl::string_view rest_;
};

// Builds a snapshot from the lines between the first and the last, and checks what snapshot.h
// promises.
class Builder {
 public:
  absl::Status Add(absl::string_view kind, Words& words) {
    if (kind == "alloc") return AddAllocation(words);
    if (kind == "free") return AddFree(words);
    if (kind == "live") return AddEarlierBlock(words);
    if (kind == "owner") return AddOwner(words);
    if (kind == "refused") return AddRefusal(words);
    if (kind == "+pool") return AddPool(words);
    if (kind == "allocator") {
      SLUICE_ASSIGN_OR_RETURN(snapshot_.limit_bytes, words.Number("the limit"));
      SLUICE_ASSIGN_OR_RETURN(snapshot_.allocator, words.Text());
    } else if (kind == "earlier") {
      SLUICE_ASSIGN_OR_RETURN(snapshot_.earlier_events,
                              words.Number("the count", kMostEarlierEvents));
    } else if (!kind.empty() && !absl::StartsWith(kind, "+")) {
      return Invalid(Quote(kind), " starts no line of a snapshot");
    }
    return absl::OkStatus();
  }

  Snapshot Finish() && { return std::move(snapshot_); }

 private:
  absl::Status AddOwner(Words& words) {
    SLUICE_ASSIGN_OR_RETURN(const uint64_t number, words.Number("the owner", UINT16_MAX));
    if (number != snapshot_.owners.size()) {
      return Invalid("owner ", number, " is out of order: the next is ", snapshot_.owners.size());
    }
    SLUICE_ASSIGN_OR_RETURN(snapshot_.owners.emplace_back(), words.Text());
    return absl::OkStatus();
  }

  absl::Status AddEarlierBlock(Words& words) {
    if (!snapshot_.events.empty()) return Invalid("a 'live' line comes after an event");
    SLUICE_ASSIGN_OR_RETURN(snapshot_.earlier_blocks.emplace_back(), NewBlock(words));
    return absl::OkStatus();
  }

  absl::Status AddAllocation(Words& words) {
    SLUICE_ASSIGN_OR_RETURN(const Snapshot::PlacedBlock block, NewBlock(words));
    return AddEvent(block, /*is_free=*/false, words);
  }

  absl::Status AddFree(Words& words) {
    SLUICE_ASSIGN_OR_RETURN(const uint64_t address, words.Address());
    const auto entry = live_.extract(address);
    if (entry.empty()) return Invalid("no live block starts at ", absl::Hex(address));
    return AddEvent(entry.mapped(), /*is_free=*/true, words);
  }

  absl::Status AddEvent(const Snapshot::PlacedBlock& block, bool is_free, Words& words) {
    if (snapshot_.refusal.has_value()) return Invalid("an event comes after the refusal");
    SLUICE_ASSIGN_OR_RETURN(const uint64_t held_bytes, words.Number("the bytes held"));
    snapshot_.events.push_back({block, held_bytes, is_free});
    return absl::OkStatus();
  }

  absl::Status AddRefusal(Words& words) {
    Snapshot::Refusal& refusal = snapshot_.refusal.emplace(Snapshot::Refusal{});
    SLUICE_ASSIGN_OR_RETURN(refusal.bytes, words.Number("the size"));
    SLUICE_ASSIGN_OR_RETURN(refusal.owner, KnownOwner(words));
    SLUICE_ASSIGN_OR_RETURN(refusal.held_bytes, words.Number("the bytes held"));
    SLUICE_ASSIGN_OR_RETURN(refusal.message, words.Text());
    return absl::OkStatus();
  }

  absl::Status AddPool(Words& words) {
    OutOfMemoryReport::Pool& pool = snapshot_.pools.emplace_back();
    SLUICE_ASSIGN_OR_RETURN(pool.pool_bytes, words.Number("the bytes held"));
    SLUICE_ASSIGN_OR_RETURN(pool.bytes_in_use, words.Number("the bytes in use"));
    SLUICE_ASSIGN_OR_RETURN(pool.sleeping_bytes, words.Number("the bytes asleep"));
    SLUICE_ASSIGN_OR_RETURN(pool.name, words.Text());
    return absl::OkStatus();
  }

  absl::StatusOr<uint64_t> KnownOwner(Words& words) const {
    return words.Number("the owner", snapshot_.owners.size() - 1);
  }

  absl::StatusOr<Snapshot::PlacedBlock> NewBlock(Words& words) {
    Snapshot::PlacedBlock block;
    SLUICE_ASSIGN_OR_RETURN(block.address, words.Address());
    SLUICE_ASSIGN_OR_RETURN(block.bytes, words.Number("the size", UINT64_MAX - block.address));
    SLUICE_ASSIGN_OR_RETURN(block.stream, words.Number("the stream", UINT32_MAX));
    SLUICE_ASSIGN_OR_RETURN(block.owner, KnownOwner(words));
    if (block.bytes == 0) return Invalid("the block is empty");

    const auto above = live_.lower_bound(block.address + block.bytes);
    if (above != live_.begin()) {
      const Snapshot::PlacedBlock& below = std::prev(above)->second;
      if (below.address + below.bytes > block.address) {
        return Invalid("the block overlaps the live one at ", absl::Hex(below.address));
      }
    }
    live_.emplace_hint(above, block.address, block);
    return block;
  }

  Snapshot snapshot_;
  absl::btree_map<uint64_t, Snapshot::PlacedBlock> live_;
};

// Reads the first line, and returns what follows the signature.
absl::StatusOr<Words> ReadSignature(LineReader& lines) {
  SLUICE_ASSIGN_OR_RETURN(const bool has_line, lines.Next());
  Words words(has_line ? lines.line() : "");
  if (words.Next() == internal::kSnapshotSignature) return words;
  return Invalid("it is not a snapshot, which starts with '", internal::kSnapshotSignature, "'");
}

absl::Status CheckVersion(Words words) {
  SLUICE_ASSIGN_OR_RETURN(const uint64_t version, words.Number("the version"));
  if (version == internal::kSnapshotVersion) return absl::OkStatus();
  return Invalid("the snapshot has format version ", version, ", and this release reads version ",
                 internal::kSnapshotVersion, ". Use the release that wrote it, or a later one");
}

absl::StatusOr<Snapshot> Read(const std::string& path, const SnapshotLimits& limits,
                              const ProgressCallback& progress) {
  SLUICE_ASSIGN_OR_RETURN(LineReader lines,
                          LineReader::Open(path, limits.line_bytes, limits.file_bytes));
  SLUICE_ASSIGN_OR_RETURN(const Words signature, ReadSignature(lines));
  SLUICE_RETURN_IF_ERROR(CheckVersion(signature));

  Builder builder;
  bool has_ended = false;
  while (true) {
    SLUICE_ASSIGN_OR_RETURN(const bool more, lines.Next());
    if (!more) break;
    if (lines.number() > limits.lines) {
      return absl::OutOfRangeError(absl::StrCat("the snapshot has more than the limit of ",
                                                limits.lines, " lines. Lower history_events"));
    }
    if (progress && lines.number() % kLinesPerProgressCall == 0) progress(lines.number(), 0);
    Words words(lines.line());
    const absl::string_view kind = words.Next();
    if (has_ended && !kind.empty()) {
      return internal::AtLine(lines.number(), Invalid("there is more after the line 'end'"));
    }
    if (kind == "end") {
      has_ended = true;
    } else if (const absl::Status status = builder.Add(kind, words); !status.ok()) {
      return internal::AtLine(lines.number(), status);
    }
  }
  if (has_ended) return std::move(builder).Finish();
  return absl::DataLossError("the snapshot is truncated: it has no line 'end'. Copy it again");
}

}  // namespace

bool IsSnapshot(const std::string& path) {
  if (struct stat info{}; stat(path.c_str(), &info) != 0 || !S_ISREG(info.st_mode)) return false;
  absl::StatusOr<LineReader> lines =
      LineReader::Open(path, SnapshotLimits().line_bytes, /*max_bytes=*/UINT64_MAX);
  return lines.ok() && ReadSignature(*lines).ok();
}

absl::StatusOr<Snapshot> ReadSnapshot(const std::string& path, const SnapshotLimits& limits,
                                      const ProgressCallback& progress) {
  absl::StatusOr<Snapshot> snapshot = Read(path, limits, progress);
  if (!snapshot.ok()) return internal::WithContext(internal::ShowPath(path), snapshot.status());
  return snapshot;
}

}  // namespace sluice
