// Uses the part of Sluice that needs Abseil, protobuf and RE2.

#include <iostream>

#include "common_runtime/runtime/runtime_options.h"

int main() {
  const auto options = sluice::RuntimeOptions::Parse(R"({"platform": "host"})");
  if (!options.ok()) return 1;
  std::cout << "platform: \"" << options->proto().platform() << "\"\n";
}
