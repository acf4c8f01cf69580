#include "stream_executor/out_of_memory.h"

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/cord.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/string_view.h"
#include "absl/strings/strip.h"

namespace sluice {
namespace {

// The payload is text, because Status::ToString shows it: the cause and the figures, and then
// "|bytes blocks tag" for each owner, and "|pool held used asleep name" for each pool. It never
// leaves the process.
constexpr absl::string_view kPayloadName = "sluice.OutOfMemoryReport";
constexpr uint64_t OutOfMemoryReport::* kFigures[] = {&OutOfMemoryReport::requested_bytes,
                                                      &OutOfMemoryReport::bytes_in_use,
                                                      &OutOfMemoryReport::pool_bytes,
                                                      &OutOfMemoryReport::limit_bytes,
                                                      &OutOfMemoryReport::largest_free_block_bytes,
                                                      &OutOfMemoryReport::pending_bytes,
                                                      &OutOfMemoryReport::device_free_bytes,
                                                      &OutOfMemoryReport::device_total_bytes};

constexpr absl::string_view kPoolWord = "pool ";

std::string Escape(absl::string_view name) {
  return absl::StrReplaceAll(absl::CEscape(name), {{"|", "\\174"}});
}

// Reads some numbers, and then a name.
bool ReadPart(absl::string_view part, std::initializer_list<uint64_t*> numbers, std::string& name) {
  for (uint64_t* const number : numbers) {
    const size_t end = part.find(' ');
    if (end == absl::string_view::npos || !absl::SimpleAtoi(part.substr(0, end), number))
      return false;
    part.remove_prefix(end + 1);
  }
  return absl::CUnescape(part, &name);
}

}  // namespace

void internal::AttachReport(const OutOfMemoryReport& report, absl::Status& status) {
  std::string text = absl::StrCat(static_cast<int>(report.cause));
  for (const auto figure : kFigures) absl::StrAppend(&text, " ", report.*figure);
  for (const OutOfMemoryReport::Owner& owner : report.top_owners) {
    absl::StrAppend(&text, "|", owner.bytes, " ", owner.blocks, " ", Escape(owner.tag));
  }
  for (const OutOfMemoryReport::Pool& pool : report.pools) {
    absl::StrAppend(&text, "|", kPoolWord, pool.pool_bytes, " ", pool.bytes_in_use, " ",
                    pool.sleeping_bytes, " ", Escape(pool.name));
  }
  status.SetPayload(kPayloadName, absl::Cord(text));
}

std::optional<OutOfMemoryReport> GetOutOfMemoryReport(const absl::Status& status) {
  const std::optional<absl::Cord> payload = status.GetPayload(kPayloadName);
  if (!payload.has_value()) return std::nullopt;
  const std::vector<std::string> parts = absl::StrSplit(std::string(*payload), '|');
  const std::vector<absl::string_view> words = absl::StrSplit(parts[0], ' ');

  OutOfMemoryReport report;
  int cause = 0;
  bool valid = words.size() == 1 + std::size(kFigures) && absl::SimpleAtoi(words[0], &cause);
  report.cause = static_cast<OutOfMemoryCause>(cause);
  for (size_t i = 0; valid && i < std::size(kFigures); ++i) {
    valid = absl::SimpleAtoi(words[i + 1], &(report.*kFigures[i]));
  }
  for (size_t i = 1; valid && i < parts.size(); ++i) {
    if (absl::string_view part = parts[i]; absl::ConsumePrefix(&part, kPoolWord)) {
      OutOfMemoryReport::Pool& pool = report.pools.emplace_back();
      valid =
          ReadPart(part, {&pool.pool_bytes, &pool.bytes_in_use, &pool.sleeping_bytes}, pool.name);
    } else {
      OutOfMemoryReport::Owner& owner = report.top_owners.emplace_back();
      valid = ReadPart(part, {&owner.bytes, &owner.blocks}, owner.tag);
    }
  }
  return valid ? std::optional(std::move(report)) : std::nullopt;
}

}  // namespace sluice
