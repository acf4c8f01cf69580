#include "stream_executor/checker/reports.h"

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/checker/blocks.h"
#include "stream_executor/checker/finding.h"
#include "stream_executor/checker/use.h"
#include "stream_executor/observer.h"
#include "stream_executor/source_location.h"

namespace sluice::checker {
namespace {

using Kind = Finding::Kind;

std::string Quoted(absl::string_view name) {
  return absl::StrCat("'", absl::Utf8SafeCHexEscape(name), "'");
}

// A stream is named with its id, since streams may share a name.
std::string StreamOf(const Site& site) {
  std::string numbered = absl::StrCat("stream ", static_cast<uint64_t>(site.stream));
  return site.stream_name == numbered ? numbered
                                      : absl::StrCat(Quoted(site.stream_name), " (", numbered, ")");
}

std::string Describe(const Site& site) {
  const std::string call = absl::StrCat(site.name, " at ", site.location);
  if (site.stream == StreamId{}) return absl::StrCat(call, ", on the host");
  if (site.launch == nullptr) return absl::StrCat(call, ", on ", StreamOf(site));
  return absl::StrCat(call, ", captured on ", StreamOf(site), " and run by ",
                      Describe(*site.launch));
}

std::string Describe(const Use& use) {
  return absl::StrCat(use.writes() ? "written by " : "read by ", Describe(*use.site));
}

std::string Describe(const BlockName& block) {
  return absl::StrCat(block.custody == Custody::kBuffer ? "the buffer " : "the raw block ",
                      block.tag.empty() ? "" : Quoted(block.tag) + " ", "of ",
                      internal::FormatBytes(block.range.end - block.range.start), " of ",
                      block.kind, " memory, allocated at ", block.allocation->location);
}

std::string Describe(const BlockName* block, Range range) {
  if (block == nullptr)
    return absl::StrFormat("the %d bytes at %#x", range.end - range.start, range.start);
  return absl::StrCat("bytes ", range.start - block->range.start, " to ",
                      range.end - block->range.start - 1, " of ", Describe(*block));
}

template <typename... Lines>
std::string Paragraph(absl::string_view heading, const Lines&... lines) {
  return absl::StrCat(heading, absl::StrCat("\n  ", lines)...);
}

}  // namespace

std::string Reports::WaitToAdd(const Site& earlier, const Site& later) const {
  const bool in_one_launch = later.launch != nullptr && later.launch == earlier.launch;
  const Site& first = earlier.launch != nullptr && !in_one_launch ? *earlier.launch : earlier;
  const Site& second = later.launch != nullptr && !in_one_launch ? *later.launch : later;
  if (!in_one_launch && !ordering_.FindStrand(first.stream).has_value()) {
    return absl::StrCat("add a wait after ", first.location, ": call Synchronize on ",
                        StreamOf(first), " before it is destroyed");
  }
  if (second.stream == StreamId{}) {
    return absl::StrCat("add a wait before ", second.location, ": call Synchronize on ",
                        StreamOf(first));
  }
  return absl::StrCat("add a wait before ", second.location, ": make ", StreamOf(second),
                      " WaitFor ", StreamOf(first));
}

void Reports::Add(Kind kind, SourceLocation location, SourceLocation earlier_location,
                  absl::FunctionRef<std::string()> describe) {
  if (!reported_
           .emplace(kind, Line(location.file, location.line),
                    Line(earlier_location.file, earlier_location.line))
           .second)
    return;
  new_.push_back({kind, location, earlier_location, describe()});
}

void Reports::Race(const BlockName* block, Range range, const Use& earlier, const Use& later) {
  Add(Kind::kRace, later.site->location, earlier.site->location, [&] {
    return Paragraph("race on " + Describe(block, range), Describe(earlier), Describe(later),
                     WaitToAdd(*earlier.site, *later.site));
  });
}

void Reports::EarlyRead(const BlockName* block, Range range, const Use& write, const Use& read) {
  Add(Kind::kRace, read.site->location, write.site->location, [&] {
    return Paragraph(
        "race on " + Describe(block, range), Describe(write),
        Describe(read) + ", before it waits for its predecessor",
        "read it after WaitForPredecessor, or make a launch between them not dependent");
  });
}

void Reports::UseBeforeAllocation(const BlockName& block, const Use& use) {
  Add(Kind::kRace, use.site->location, block.allocation->location, [&] {
    return Paragraph("race with the previous user of " + Describe(block),
                     "ready only after " + Describe(*block.allocation), Describe(use),
                     WaitToAdd(*block.allocation, *use.site));
  });
}

void Reports::FreeUnderUse(const BlockName& block, const Use& use, const Site* free) {
  Add(Kind::kUseAfterFree, free != nullptr ? free->location : use.site->location,
      free != nullptr ? use.site->location : block.allocation->location, [&] {
        const std::string heading = "use after free of " + Describe(block);
        if (free != nullptr)
          return Paragraph(heading, Describe(use), "freed by " + Describe(*free),
                           WaitToAdd(*use.site, *free));
        return Paragraph(heading, Describe(use) + ", through an adopted pointer",
                         "freed while that may be running",
                         "pass a view of the buffer there, or call RecordUse with one");
      });
}

void Reports::UseAfterFree(const FreedBlock* block, size_t tenants, const Use& use) {
  Add(Kind::kUseAfterFree, use.site->location,
      block != nullptr ? block->name.allocation->location : SourceLocation(), [&] {
        const bool has_call = block != nullptr && block->free != nullptr;
        return Paragraph("use after free of " +
                             (block != nullptr ? Describe(block->name) : "a buffer") +
                             (tenants > 1 ? ", or of an earlier one at its address" : ""),
                         has_call ? "freed by " + Describe(*block->free) : "freed with its Buffer",
                         "then " + Describe(use), "keep it until that call has been made");
      });
}

void Reports::UninitializedRead(const BlockName& block, Range range, const Use& use) {
  Add(Kind::kUninitializedRead, use.site->location, block.allocation->location, [&] {
    return Paragraph("nothing has written " + Describe(&block, range), Describe(use),
                     "write them first, or call RecordUse if another library does");
  });
}

void Reports::Leaks(absl::Span<const BlockName> blocks) {
  auto line_of = [](const BlockName& block) {
    return Line(block.allocation->location.file, block.allocation->location.line);
  };
  absl::flat_hash_map<Line, uint64_t> counts;
  for (const BlockName& block : blocks) ++counts[line_of(block)];
  for (const BlockName& block : blocks) {
    const SourceLocation location = block.allocation->location;
    Add(Kind::kLeak, location, location, [&] {
      const uint64_t others = counts[line_of(block)] - 1;
      return absl::StrCat(
          "leak of ", Describe(block),
          others > 0 ? absl::StrCat(", and of ", others, " more from that line") : "");
    });
  }
}

}  // namespace sluice::checker
