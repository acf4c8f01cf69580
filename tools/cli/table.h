#pragma once

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/string_view.h"

namespace sluice::cli {

// Adds a line with a label, and a value that lines up with those of the other labels.
template <typename... Pieces>
void AddRow(std::string& table, absl::string_view label, const Pieces&... value) {
  absl::StrAppendFormat(&table, "%-14s %s\n", label, absl::StrCat(value...));
}

}  // namespace sluice::cli
