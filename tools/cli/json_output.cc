// This is the only file that includes nlohmann_json, which is slow to compile.

#include "tools/cli/json_output.h"

#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "common_runtime/trace/replay.h"
#include "common_runtime/trace/trace.h"
#include "nlohmann/json.hpp"
#include "stream_executor/cuda/installation.h"
#include "stream_executor/device_description.h"
#include "stream_executor/out_of_memory.h"
#include "tools/cli/comparison.h"
#include "tools/cli/doctor/checkup.h"
#include "tools/cli/doctor/library.h"
#include "tools/cli/doctor/machine.h"
#include "tools/cli/report/summary.h"
#include "tools/cli/testbed.h"

namespace sluice::cli {
namespace {

// An object of this type keeps its keys in the order in which they were added.
using Json = nlohmann::ordered_json;

// An `indent` of -1 gives one line. By default, text that is not UTF-8 would throw.
std::string Dump(const Json& json, int indent = 2) {
  return json.dump(indent, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + '\n';
}

Json NullIfEmpty(const std::string& text) { return text.empty() ? Json() : Json(text); }

template <typename T>
Json NullIfAbsent(const std::optional<T>& value) {
  return value.has_value() ? Json(*value) : Json();
}

// Returns the array of `convert` applied to each of `values`.
template <typename Values, typename Convert>
Json ArrayOf(const Values& values, Convert convert) {
  Json array = Json::array();
  for (const auto& value : values) array.push_back(convert(value));
  return array;
}

Json DriverJson(const cuda::Installation& driver) {
  return {{"path", NullIfEmpty(driver.library_path)},
          {"cuda_version", NullIfEmpty(CudaVersionName(driver))},
          {"kernel_module_version", NullIfEmpty(driver.kernel_module_version)},
          {"cuda_visible_devices", NullIfAbsent(driver.visible_devices)}};
}

Json LibraryJson(const Library& library) {
  return {{"name", library.name},
          {"usable", library.status.ok()},
          {"version", NullIfEmpty(library.version)},
          {"path", NullIfEmpty(library.path)}};
}

Json CardJson(const Checkup::Card& card) {
  const DeviceDescription& description = card.description;
  return {{"platform", absl::AsciiStrToLower(card.platform)},
          {"ordinal", card.ordinal},
          {"name", description.name},
          {"uuid", NullIfEmpty(description.uuid)},
          {"pci_bus_id", NullIfEmpty(description.pci_bus_id)},
          {"compute_capability", NullIfEmpty(card.compute_capability())},
          {"memory_bytes", description.memory_bytes},
          {"free_bytes", NullIfAbsent(card.free_bytes)},
          {"logical_devices", card.logical_devices}};
}

Json ProblemJson(const Checkup::Problem& problem) {
  return {{"severity", problem.severity()},
          {"area", problem.area},
          {"message", problem.message},
          {"remedy", problem.remedy}};
}

Json FailedRequestJson(const FailedRequest& request) {
  return {{"bytes", request.bytes}, {"after_event", request.earlier_events}};
}

Json SettingJson(const ReplaySetting& setting) {
  return {{"trace", setting.path},
          {"events", setting.trace.events.size()},
          {"streams", setting.trace.stream_count},
          {"skipped_frees", setting.trace.skipped_frees},
          {"failed_requests", ArrayOf(setting.trace.failed_requests, FailedRequestJson)},
          {"platform", setting.platform},
          {"device", setting.device}};
}

void AddResult(const ReplayResult& result, Json& json) {
  json["completed"] = result.completed;
  if (!result.completed) {
    json["failed_event"] = result.failed_event;
    json["failure"] = result.failure;
  }
  json["peak_live_bytes"] = result.peak_live_bytes;
  json["peak_reserved_bytes"] = result.peak_reserved_bytes;
  json["first_pass_ns"] = absl::ToInt64Nanoseconds(result.first_pass_time);
  json["ns_per_call"] = std::round(result.ns_per_call * 10) / 10;
}

Json ContenderJson(const Contender& contender) {
  Json json = {{"allocator", contender.allocator}, {"ideal", contender.is_ideal}};
  if (contender.result.ok()) {
    AddResult(*contender.result, json);
  } else {
    json["completed"] = false;
    json["error"] = contender.result.status().message();
  }
  json["smallest_card_bytes"] = NullIfAbsent(contender.smallest_card_bytes);
  return json;
}

Json OwnerJson(const Summary::Owner& owner) {
  return {{"name", owner.name}, {"bytes", owner.bytes}, {"blocks", owner.blocks}};
}

// A page has many samples and pieces, so they are rows, whose columns page.js names.
Json SampleRow(const Summary::Sample& sample) {
  return Json::array({sample.least_live_bytes, sample.most_live_bytes, sample.most_held_bytes});
}

Json MomentJson(const Summary::Moment& moment) {
  // An address may be more than a JavaScript number holds, so the script does no sums with one.
  uint64_t end = moment.pieces.empty() ? 0 : moment.pieces.front().address;
  auto piece_row = [&](const Summary::Piece& piece) {
    const uint64_t gap = piece.address - std::exchange(end, piece.address + piece.span_bytes);
    return Json::array({absl::StrCat(absl::Hex(piece.address)), gap, piece.span_bytes,
                        piece.live_bytes, piece.blocks, piece.owner, piece.stream, piece.event});
  };
  return {{"event", moment.event},
          {"live", moment.live_bytes},
          {"held", moment.held_bytes},
          {"owners", ArrayOf(moment.owners, OwnerJson)},
          {"pieceRows", ArrayOf(moment.pieces, piece_row)}};
}

Json PoolJson(const OutOfMemoryReport::Pool& pool) {
  return {{"name", pool.name},
          {"held", pool.pool_bytes},
          {"live", pool.bytes_in_use},
          {"asleep", pool.sleeping_bytes}};
}

Json RefusalJson(const Summary::Refusal& refusal) {
  return {{"bytes", refusal.bytes},
          {"owner", refusal.owner},
          {"message", refusal.message},
          {"moment", MomentJson(refusal.moment)},
          {"pools", ArrayOf(refusal.pools, PoolJson)}};
}

}  // namespace

std::string CheckupJson(const Machine& machine, const Checkup& checkup) {
  return Dump({{"ok", !checkup.has_error()},
               {"platform", NullIfEmpty(absl::AsciiStrToLower(checkup.platform))},
               {"driver", DriverJson(machine.driver)},
               {"libraries", ArrayOf(machine.libraries, LibraryJson)},
               {"devices", ArrayOf(checkup.cards, CardJson)},
               {"options_text", checkup.options},
               {"problems", ArrayOf(checkup.problems, ProblemJson)}});
}

std::string ReplayJson(const ReplaySetting& setting, absl::string_view allocator,
                       const ReplayResult& result) {
  Json json = SettingJson(setting);
  json["allocator"] = allocator;
  json["limit_bytes"] = setting.limit_bytes;
  AddResult(result, json);
  return Dump(json);
}

std::string ComparisonJson(const ReplaySetting& setting, absl::Span<const Contender> contenders) {
  Json json = SettingJson(setting);
  json["limit_bytes"] = setting.limit_bytes;
  json["peak_live_bytes"] = setting.trace.peak_live_bytes;
  json["smallest_card_bytes"] = NullIfAbsent(SmallestCard(contenders));
  json["allocators"] = ArrayOf(contenders, ContenderJson);
  return Dump(json);
}

std::string ReportJson(absl::string_view input, absl::string_view output, const Summary& summary,
                       absl::Span<const FailedRequest> failed) {
  return Dump({{"input", input},
               {"output", output},
               {"events", summary.events},
               {"peak_live_bytes", summary.peak.live_bytes},
               {"peak_reserved_bytes", summary.peak_held_bytes},
               {"out_of_memory", summary.refusal.has_value()},
               {"failed_requests", ArrayOf(failed, FailedRequestJson)},
               {"top_owners", ArrayOf(summary.peak.owners, OwnerJson)}});
}

std::string PageJson(absl::string_view title, const Summary& summary) {
  return Dump({{"title", title},
               {"allocator", summary.allocator},
               {"limit", summary.limit_bytes},
               {"earlierEvents", summary.earlier_events},
               {"events", summary.events},
               {"peakHeld", summary.peak_held_bytes},
               {"eventsPerSample", summary.events_per_sample},
               {"sampleRows", ArrayOf(summary.samples, SampleRow)},
               {"peak", MomentJson(summary.peak)},
               {"refusal", summary.refusal.has_value() ? RefusalJson(*summary.refusal) : Json()}},
              /*indent=*/-1);
}

}  // namespace sluice::cli
