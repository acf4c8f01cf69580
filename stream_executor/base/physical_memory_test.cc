#include "stream_executor/base/physical_memory.h"

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>

#include "absl/status/status.h"
#include "gtest/gtest.h"

namespace sluice::internal {
namespace {

TEST(PhysicalMemoryTest, WhatIsUsableIsTheSmallerOfTheMachinesAndTheContainers) {
  const std::string root = testing::TempDir() + "/cgroup";
  std::filesystem::remove_all(root);
  std::filesystem::create_directories(root + "/memory");
  const uint64_t machine_bytes = PhysicalMemoryBytes();
  EXPECT_GT(machine_bytes, 1048576U);
  for (const char* file : {"/memory.max", "/memory/memory.limit_in_bytes"}) {
    std::ofstream(root + file) << "1048576\n";
    EXPECT_EQ(UsableMemoryBytes(root), 1048576U) << file;
    for (const char* no_limit : {"max\n", "9223372036854771712\n", ""}) {
      std::ofstream(root + file) << no_limit;
      EXPECT_EQ(UsableMemoryBytes(root), machine_bytes) << file << ": " << no_limit;
    }
  }
}

TEST(PhysicalMemoryTest, AContainerHasNoRoomForWhatItCannotDrop) {
  const std::string root = testing::TempDir() + "/full_cgroup";
  std::filesystem::create_directories(root);
  EXPECT_TRUE(absl::IsResourceExhausted(CheckHostHasRoom(uint64_t{1} << 60, root)));
  std::ofstream(root + "/memory.max") << "10000\n";
  std::ofstream(root + "/memory.stat") << "anon 5000\nfile 4000\nshmem 1000\n";
  EXPECT_TRUE(CheckHostHasRoom(4000, root).ok());
  EXPECT_TRUE(absl::IsResourceExhausted(CheckHostHasRoom(4001, root)));
}

}  // namespace
}  // namespace sluice::internal
