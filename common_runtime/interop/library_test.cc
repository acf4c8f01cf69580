// The shared library, as far as it can be tested with no GPU.

#include <dlfcn.h>
#include <elf.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

#include "absl/types/span.h"
#include "common_runtime/interop/sluice.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

extern "C" const char* AllocateFromC(int device);

namespace sluice {
namespace {

// The names that the library defines for others.
std::vector<std::string> Exports() {
  Dl_info library{};
  dladdr(dlsym(RTLD_DEFAULT, "sluice_trim"), &library);
  std::ostringstream contents;
  contents << std::ifstream(library.dli_fname).rdbuf();
  const std::string file = contents.str();
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(file.data());
  const auto sections = absl::MakeConstSpan(
      reinterpret_cast<const Elf64_Shdr*>(file.data() + header->e_shoff), header->e_shnum);
  std::vector<std::string> names;
  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type != SHT_DYNSYM) continue;
    for (const Elf64_Sym& symbol :
         absl::MakeConstSpan(reinterpret_cast<const Elf64_Sym*>(file.data() + section.sh_offset),
                             section.sh_size / sizeof(Elf64_Sym))) {
      if (symbol.st_shndx == SHN_UNDEF) continue;
      names.emplace_back(file.data() + sections[section.sh_link].sh_offset + symbol.st_name);
    }
  }
  return names;
}

TEST(LibraryTest, ExportsItsInterfaceAndNothingElse) {
  EXPECT_THAT(Exports(), testing::UnorderedElementsAre(
                             "sluice_alloc", "sluice_free", "sluice_alloc_announced",
                             "sluice_free_announced", "sluice_announce_capture_begin",
                             "sluice_announce_capture_end", "sluice_announce_stream_destroy",
                             "sluice_trim", "sluice_memory_usage", "sluice_last_error",
                             "sluice_last_error_code", "sluice_take_error", "sluice_set_error",
                             "sluice_pool_create", "sluice_pool_destroy", "sluice_pool_alloc",
                             "sluice_pool_free", "sluice_pool_sleep", "sluice_pool_wake"));
}

TEST(LibraryTest, AMissingDeviceGivesNullAndAMessageOnThatThreadAlone) {
  EXPECT_EQ(sluice_alloc_announced(0, 1000, nullptr), nullptr);
  sluice_free(nullptr, 0, 1000, nullptr);
  EXPECT_STREQ(sluice_last_error(), "");

  EXPECT_THAT(AllocateFromC(1000), testing::ContainsRegex("driver|no CUDA device 1000"));
  EXPECT_EQ(sluice_alloc_announced(1, -1, nullptr), nullptr);
  const int code = sluice_trim(1000);
  EXPECT_NE(code, 0);
  std::thread([] { EXPECT_STREQ(sluice_last_error(), ""); }).join();
  EXPECT_EQ(sluice_take_error(nullptr), code);
  EXPECT_STREQ(sluice_last_error(), "");
}

TEST(LibraryTest, AMissingPoolIsAnError) {
  EXPECT_EQ(sluice_pool_create(1000, "weights"), nullptr);
  EXPECT_NE(sluice_pool_sleep(nullptr, SLUICE_KEEP, nullptr), 0);
  EXPECT_THAT(sluice_last_error(), testing::HasSubstr("the pool is null"));
  EXPECT_EQ(sluice_pool_alloc(nullptr, 1, nullptr), nullptr);
  EXPECT_EQ(sluice_pool_destroy(nullptr), 0);
  sluice_take_error(nullptr);
}

TEST(LibraryTest, AForkedChildIsRefused) {
  sluice_trim(0);
  const pid_t child = fork();
  if (child == 0) {
    const bool is_refused = sluice_alloc(1, 0, nullptr) == nullptr &&
                            std::strstr(sluice_last_error(), "after fork") != nullptr;
    _exit(is_refused ? 0 : 1);
  }
  int outcome = -1;
  waitpid(child, &outcome, 0);
  EXPECT_EQ(outcome, 0);
}

}  // namespace
}  // namespace sluice
