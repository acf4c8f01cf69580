#include "tools/cli/report/page.h"

#include <cstdint>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/string_view.h"
#include "tools/cli/json.h"
#include "tools/cli/report/address_map_js.h"
#include "tools/cli/report/common_js.h"
#include "tools/cli/report/page_css.h"
#include "tools/cli/report/page_html.h"
#include "tools/cli/report/page_js.h"
#include "tools/cli/report/summary.h"
#include "tools/cli/report/timeline_js.h"

namespace sluice::cli {
namespace {

// Samples and pieces are many, so they are rows, whose columns page.js names.
Json SampleRow(const Summary::Sample& sample) {
  return Json::Array({sample.least_live_bytes, sample.most_live_bytes, sample.most_held_bytes});
}

Json MomentJson(const Summary::Moment& moment) {
  // An address may be more than a JavaScript number holds, so the script does no sums with one.
  uint64_t end = moment.pieces.empty() ? 0 : moment.pieces.front().address;
  auto piece_row = [&](const Summary::Piece& piece) {
    const uint64_t gap = piece.address - std::exchange(end, piece.address + piece.span_bytes);
    return Json::Array({absl::StrCat(absl::Hex(piece.address)), gap, piece.span_bytes,
                        piece.live_bytes, piece.blocks, piece.owner, piece.stream, piece.event});
  };
  return Json::Object({{"event", moment.event},
                       {"live", moment.live_bytes},
                       {"held", moment.held_bytes},
                       {"owners", OwnersJson(moment)},
                       {"pieceRows", Json::ArrayOf(moment.pieces, piece_row)}});
}

Json RefusalJson(const Summary::Refusal& refusal) {
  return Json::Object({{"bytes", refusal.bytes},
                       {"owner", refusal.owner},
                       {"message", refusal.message},
                       {"moment", MomentJson(refusal.moment)}});
}

}  // namespace

Json OwnersJson(const Summary::Moment& moment) {
  return Json::ArrayOf(moment.owners, [](const Summary::Owner& owner) {
    return Json::Object({{"name", owner.name}, {"bytes", owner.bytes}, {"blocks", owner.blocks}});
  });
}

std::string FormatPage(absl::string_view title, const Summary& summary) {
  const Json data = Json::Object({
      {"title", title},
      {"allocator", summary.allocator},
      {"limit", summary.limit_bytes},
      {"earlierEvents", summary.earlier_events},
      {"events", summary.events},
      {"peakHeld", summary.peak_held_bytes},
      {"eventsPerSample", summary.events_per_sample},
      {"sampleRows", Json::ArrayOf(summary.samples, SampleRow)},
      {"peak", MomentJson(summary.peak)},
      {"refusal", summary.refusal.has_value() ? RefusalJson(*summary.refusal) : Json()},
  });
  // With no "<", nothing in the data can close its element or open a comment. The replacements are
  // made in one pass, so a tag that looks like a placeholder stays as it is.
  return absl::StrReplaceAll(
      PageHtml(),
      {{"/*STYLE*/", PageCss()},
       {"\"DATA\"", absl::StrReplaceAll(data.ToString(), {{"<", "\\u003c"}})},
       {"/*SCRIPT*/", absl::StrCat(CommonJs(), TimelineJs(), AddressMapJs(), PageJs())}});
}

}  // namespace sluice::cli
