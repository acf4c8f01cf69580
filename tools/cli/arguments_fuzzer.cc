// Each line of the input is an argument.

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/log/absl_check.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_split.h"
#include "absl/strings/string_view.h"
#include "tools/cli/arguments.h"
#include "tools/fuzz/target.h"

namespace sluice::cli {
namespace {

constexpr Flag kFlags[] = {
    {.name = "--limit", .takes_value = true}, {.name = "--json"}, {.name = "-h"}};

void Check(absl::string_view text) {
  const std::vector<std::string> arguments = absl::StrSplit(text, '\n');
  const absl::StatusOr<Arguments> parsed = ParseArguments(arguments, kFlags);
  if (!parsed.ok()) return fuzz::CheckRefusal(parsed.status());

  // The operands are arguments, in their order.
  auto next = arguments.begin();
  for (const std::string& operand : parsed->operands) {
    while (next != arguments.end() && *next != operand) ++next;
    ABSL_CHECK(next++ != arguments.end()) << operand;
  }

  // An unknown flag, or a value for one that takes none, would not survive this.
  std::vector<std::string> printed;
  for (const Flag& flag : kFlags) {
    const auto given = parsed->flags.find(flag.name);
    if (given == parsed->flags.end()) continue;
    printed.push_back(flag.takes_value ? given->first + "=" + given->second : given->first);
  }
  printed.emplace_back("--");
  printed.insert(printed.end(), parsed->operands.begin(), parsed->operands.end());
  const Arguments again = ParseArguments(printed, kFlags).value();
  ABSL_CHECK(again.flags == parsed->flags && again.operands == parsed->operands);
}

}  // namespace
}  // namespace sluice::cli

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  sluice::cli::Check(sluice::fuzz::AsText(data, size));
  return 0;
}
