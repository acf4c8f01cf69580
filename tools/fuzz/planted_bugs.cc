// A fuzz target for driver_test.

#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string_view>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  // Two edits away from "size=1;", one of which takes a word from the dictionary.
  if (text.find("size=4294967296") != text.npos && text.find("\xFFunit") != text.npos) std::abort();
  if (text == "hang") pause();
  if (text == "quit") std::exit(EXIT_SUCCESS);
  if (text == "fail at exit") std::atexit([] { _exit(3); });
  return 0;
}
