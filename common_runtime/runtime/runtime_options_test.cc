#include "common_runtime/runtime/runtime_options.h"

#include <cstdlib>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/string_view.h"
#include "common_runtime/runtime/options.pb.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/testing/scratch_file.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice {
namespace {

using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr char kTextSample[] = "common_runtime/runtime/data/options_v1.txtpb";
constexpr char kJsonSample[] = "common_runtime/runtime/data/options_v1.json";

OptionsProto Parsed(absl::string_view text) {
  const absl::StatusOr<RuntimeOptions> options = RuntimeOptions::Parse(text);
  EXPECT_OK(options) << text;
  return options.ok() ? options->proto() : OptionsProto();
}

std::string LoadedBytes(const std::string& path) {
  const absl::StatusOr<RuntimeOptions> options = RuntimeOptions::Load(path);
  EXPECT_OK(options);
  return options.ok() ? options->proto().SerializeAsString() : "";
}

TEST(OptionsTest, ReadsTheStoredSamplesWhole) {
  ASSERT_OK_AND_ASSIGN(const RuntimeOptions options, RuntimeOptions::Load(kTextSample));
  const OptionsProto& proto = options.proto();
  EXPECT_EQ(proto.platform(), "Host");
  EXPECT_EQ(proto.allocator(), OptionsProto::BFC);
  EXPECT_EQ(proto.allocator_type(), "BFC");
  EXPECT_TRUE(proto.allow_growth());
  EXPECT_FALSE(proto.garbage_collection());
  EXPECT_EQ(proto.headroom_mb(), 12.5);
  EXPECT_EQ(proto.visible_device_list(), "2, 0");
  ASSERT_EQ(proto.experimental().virtual_devices_size(), 2);
  EXPECT_THAT(proto.experimental().virtual_devices(0).memory_limit_mb(), ElementsAre(64, 32));
  EXPECT_THAT(proto.experimental().virtual_devices(0).priority(), ElementsAre(0, -1));
  EXPECT_TRUE(proto.experimental().use_unified_memory());
  EXPECT_EQ(proto.experimental().gpu_host_mem_limit_in_mb(), 128);
  EXPECT_TRUE(proto.debug().guard() && proto.debug().nan_reset() && proto.debug().verify_context());
  EXPECT_TRUE(proto.debug().race_checker());
  EXPECT_EQ(proto.debug().snapshot_path(), "oom.snapshot");
  EXPECT_EQ(proto.scratch().reduction_bytes(), 4096);
  EXPECT_EQ(proto.scratch().scalar_bytes(), 16);
  EXPECT_EQ(proto.scratch().allocation_bytes(), 512);
  EXPECT_EQ(LoadedBytes(kJsonSample), proto.SerializeAsString());
  EXPECT_EQ(Parsed(options.ToString()).SerializeAsString(), proto.SerializeAsString());
}

TEST(OptionsTest, FilesReadTheSameHoweverTheyWereSaved) {
  auto to_utf16 = [](absl::string_view ascii, bool big_endian) {
    std::string bytes = big_endian ? "\xFE\xFF" : "\xFF\xFE";
    for (const char c : ascii) bytes += big_endian ? std::string{'\0', c} : std::string{c, '\0'};
    return bytes;
  };
  for (const char* sample : {kTextSample, kJsonSample}) {
    const std::string clean = test::ReadFile(sample);
    const std::string crlf = absl::StrReplaceAll(clean, {{"\n", "\r\n"}});
    for (const std::string& saved :
         {crlf, "\xEF\xBB\xBF" + crlf, "\n\n  " + clean, absl::StrReplaceAll(clean, {{"\n", "\r"}}),
          to_utf16(crlf, false), to_utf16(clean, true)}) {
      EXPECT_EQ(LoadedBytes(test::WriteScratchFile("saved", saved)), LoadedBytes(sample));
    }
  }
  EXPECT_EQ(LoadedBytes(test::WriteScratchFile("empty", "")), "");
}

TEST(OptionsTest, TakesABlockPastedFromATensorFlowConfig) {
  EXPECT_TRUE(Parsed("gpu_options { allow_growth: true }").allow_growth());
  const OptionsProto mixed =
      Parsed(R"({"gpuOptions": {"visibleDeviceList": "1"}, "allocator": "bfc"})");
  EXPECT_EQ(mixed.visible_device_list(), "1");
  EXPECT_EQ(mixed.allocator(), OptionsProto::BFC);
}

TEST(OptionsTest, TakesAWholeTensorFlowConfigAndWarnsOfTheRest) {
  for (const absl::string_view text : {
           R"(device_count { key: "CPU" value: 4 }
              device_count { key: "GPU" value: 1 }
              gpu_options { allow_growth: true experimental { use_unified_memory: true } }
              allow_soft_placement: true  # log_device_placement: true
              graph_options { optimizer_options { global_jit_level: ON_1 } placement_period: 2 }
              experimental { session_metadata { name: "use_tfrt: {" } })",
           R"({"deviceCount": {"CPU": 4, "GPU": 1},
               "gpuOptions": {"allowGrowth": true, "experimental": {"useUnifiedMemory": true}},
               "allow_soft_placement": true,
               "graphOptions": {"optimizerOptions": {"globalJitLevel": "ON_1"}, "a": [{}, null]},
               "experimental": {"sessionMetadata": {"name": "use_tfrt: {"}}})"}) {
    ASSERT_OK_AND_ASSIGN(const RuntimeOptions options, RuntimeOptions::Parse(text, "config"));
    EXPECT_EQ(
        options.proto().SerializeAsString(),
        Parsed("allow_growth: true experimental { use_unified_memory: true }").SerializeAsString());
    EXPECT_THAT(options.warnings(), testing::ElementsAre(testing::EndsWith(
                                        "ignores device_count, allow_soft_placement, "
                                        "graph_options, experimental.session_metadata")));
  }
}

TEST(OptionsTest, SpellingsOfABooleanAgree) {
  for (const auto& [words, expected] :
       {std::pair("true True 1", true), std::pair("false False 0", false)}) {
    for (const absl::string_view word : absl::StrSplit(words, ' ')) {
      for (const absl::string_view form : {"allow_growth: $", R"({"allow_growth": $})",
                                           R"({"allowGrowth" : "$", "platform": ""})"}) {
        const OptionsProto proto = Parsed(absl::StrReplaceAll(form, {{"$", word}}));
        EXPECT_TRUE(proto.has_allow_growth());
        EXPECT_EQ(proto.allow_growth(), expected) << form << word;
      }
    }
  }
  EXPECT_EQ(Parsed(R"({"platform": "\"guard\": 1,"})").platform(), R"("guard": 1,)");
}

TEST(OptionsTest, AnErrorNamesTheSetting) {
  const std::pair<absl::string_view, absl::string_view> cases[] = {
      {"\n# a: b\nallow_grwth: true", "line 3, at allow_grwth"},
      {"experimental { gaurd: true }", "gaurd"},
      {"allow_growth: maybe", "at allow_growth"},
      {"allow_growth: 2 platform: 'Host'", "at allow_growth"},
      {"allocator: FAST\nplatform: 'Host'", "at allocator"},
      {"allow_growth = true", "at allow_growth"},
      {"allow_growth: true allow_growth: false", "allow_growth"},
      {"experimental { virtual_devices { priority: [1, 4294967296] } }", "at priority"},
      {"scratch { scalar_bytes: 18446744073709551616 }", "at scalar_bytes"},
      {"scratch { scalar_bytes: -1 }", "at scalar_bytes"},
      {"visible_device_list: 0,1", "at visible_device_list"},
      {"allow_growth: true gpu_options { allow_growth: true }", "allow_growth is set both"},
      {"gpu_options { gpu_options { allow_growth: true } }", "no field named \"gpu_options\""},
      {"gpu_options { allow_grwth: true } allow_soft_placement: true", "allow_grwth"},
      {"gpu_options { allow_soft_placement: true }", "allow_soft_placement"},
      {"gpu_option { allow_growth: true } log_device_placement: true",
       "\"sluice.OptionsProto\" has no field named \"gpu_option\""},
      {"experimental { use_tfrt: true use_unified_memry: true }", "use_unified_memry"},
      {R"({"gpuOptions": {"allowGrwth": true}, "allowSoftPlacement": true})", "allowGrwth"},
      {R"({"allow_grwth": true})", "allow_grwth"},
      {R"({"allow_growth": 10})", "allow_growth"},
      {R"({"allow_growth": true, "allowGrowth": false})", "allowGrowth"},
      {R"({"allocator": "FAST"})", "allocator takes PAGED, BFC"},
      {R"({"allocator": 7})", "allocator takes PAGED"},
      {R"({"headroom_mb": 1e60})", "headroom_mb"},
      {R"({"experimental": {"virtual_devices": [{"priority": [4294967296]}]}})", "priority"},
      {"platform: \x1b[31m", "line 1"},
  };
  for (const auto& [text, expected] : cases) {
    const absl::Status status = RuntimeOptions::Parse(text, "--options").status();
    EXPECT_ERROR(status, kInvalidArgument, expected) << text;
    EXPECT_THAT(status.message(), testing::MatchesRegex("--options: [ -~]+"));
  }
}

TEST(OptionsTest, RefusesWhatIsNotAnOptionsFile) {
  auto repeat = [](absl::string_view text) {
    return absl::StrJoin(std::vector<absl::string_view>(15'000, text), "");
  };
  EXPECT_ERROR(RuntimeOptions::Parse("graph_options {" + repeat("a {")), kInvalidArgument, "deep");
  EXPECT_ERROR(RuntimeOptions::Parse(repeat(R"({"graph_options":)")), kInvalidArgument, "deep");
  EXPECT_ERROR(RuntimeOptions::Parse("{\"debug\":" + repeat("[")), kInvalidArgument, "debug");
  EXPECT_OK(RuntimeOptions::Parse(std::string(256 << 10, ' ')));
  EXPECT_ERROR(RuntimeOptions::Parse(std::string((256 << 10) + 1, ' ')), kInvalidArgument,
               "256.00 KiB");
  EXPECT_ERROR(RuntimeOptions::Load("/dev/zero"), kInvalidArgument, "/dev/zero: it is larger");
  EXPECT_ERROR(RuntimeOptions::Load("absent.json"), kNotFound, "absent.json");
  EXPECT_ERROR(RuntimeOptions::Load(testing::TempDir()), kFailedPrecondition, "directory");
  EXPECT_ERROR(RuntimeOptions::Load(test::WriteScratchFile("binary", {"\x08\x00", 2})),
               kInvalidArgument, "Invalid control characters");
  EXPECT_ERROR(RuntimeOptions::Load(test::WriteScratchFile("cut", "\xFF\xFE#")), kInvalidArgument,
               "UTF-16");
}

class EnvironmentTest : public testing::Test {
 protected:
  using Variables = std::map<std::string, std::string>;

  static absl::Status Apply(const Variables& variables, RuntimeOptions& options) {
    for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
    absl::Status status = options.ApplyEnvironment();
    for (const auto& [name, value] : variables) unsetenv(name.c_str());
    return status;
  }

  static OptionsProto Applied(absl::string_view text, const Variables& variables) {
    RuntimeOptions options = Parsed(text);
    EXPECT_OK(Apply(variables, options));
    return options.proto();
  }
};

TEST_F(EnvironmentTest, GrowthIsForcedAndJunkOnlyWarns) {
  for (const char* yes : {"true", "True", "1", " TRUE "}) {
    EXPECT_TRUE(
        Applied("allow_growth: false", {{"TF_FORCE_GPU_ALLOW_GROWTH", yes}}).allow_growth());
  }
  EXPECT_FALSE(
      Applied("allow_growth: true", {{"TF_FORCE_GPU_ALLOW_GROWTH", "false"}}).allow_growth());
  EXPECT_TRUE(Applied("allow_growth: true", {{"TF_FORCE_GPU_ALLOW_GROWTH", ""}}).allow_growth());

  RuntimeOptions options = Parsed("allow_growth: true");
  for (int i = 0; i < 2; ++i) ASSERT_OK(Apply({{"TF_FORCE_GPU_ALLOW_GROWTH", "maybe"}}, options));
  EXPECT_TRUE(options.proto().allow_growth());
  EXPECT_THAT(options.warnings(), ElementsAre(ContainsRegex("ALLOW_GROWTH is ignored.*'maybe'")));
}

TEST_F(EnvironmentTest, SomeOptionsWinOverTensorFlowsVariables) {
  const Variables variables = {{"TF_ENABLE_GPU_GARBAGE_COLLECTION", "0"},
                               {"TF_GPU_HOST_MEM_LIMIT_IN_MB", "64"}};
  const OptionsProto unset = Applied("experimental { gpu_host_mem_limit_in_mb: 0 }", variables);
  EXPECT_FALSE(unset.garbage_collection());
  EXPECT_EQ(unset.experimental().gpu_host_mem_limit_in_mb(), 64);
  const OptionsProto set =
      Applied("garbage_collection: true experimental { gpu_host_mem_limit_in_mb: 8 }", variables);
  EXPECT_TRUE(set.garbage_collection());
  EXPECT_EQ(set.experimental().gpu_host_mem_limit_in_mb(), 8);
}

TEST_F(EnvironmentTest, AVariableReplacesTheChoiceOfAllocator) {
  const OptionsProto guarded = Applied("allocator: PAGED", {{"TF_GPU_ALLOCATOR", "memory_guard"}});
  EXPECT_EQ(guarded.allocator(), OptionsProto::BFC);
  EXPECT_TRUE(guarded.debug().guard() && guarded.debug().nan_reset());
  const OptionsProto plain =
      Applied("allocator_type: 'BFC'", {{"TF_GPU_ALLOCATOR", "cuda_malloc"}});
  EXPECT_EQ(plain.allocator(), OptionsProto::PASSTHROUGH);
  EXPECT_FALSE(plain.has_allocator_type());
  const OptionsProto pooled =
      Applied("allocator: BFC", {{"TF_GPU_ALLOCATOR", "cuda_malloc_async"}});
  EXPECT_TRUE(pooled.experimental().use_cuda_malloc_async());
  EXPECT_FALSE(pooled.has_allocator());
}

TEST_F(EnvironmentTest, SluiceOptionsWinsAndItsListsReplaceEarlierOnes) {
  const OptionsProto proto = Applied(
      "platform: 'Host' experimental { virtual_devices { memory_limit_mb: [1, 2] } }",
      {{"TF_FORCE_GPU_ALLOW_GROWTH", "true"},
       {"TF_GPU_ALLOCATOR", "cuda_malloc_async"},
       {"SLUICE_OPTIONS",
        "allow_growth: 0 allocator: BFC experimental { virtual_devices { memory_limit_mb: 3 } }"}});
  EXPECT_EQ(proto.platform(), "Host");
  EXPECT_FALSE(proto.allow_growth());
  EXPECT_EQ(proto.allocator(), OptionsProto::BFC);
  EXPECT_FALSE(proto.experimental().use_cuda_malloc_async());
  ASSERT_EQ(proto.experimental().virtual_devices_size(), 1);
  EXPECT_THAT(proto.experimental().virtual_devices(0).memory_limit_mb(), ElementsAre(3));
  EXPECT_TRUE(Applied("", {{"SLUICE_OPTIONS", R"({"debug": {"guard": true}})"}}).debug().guard());
}

TEST_F(EnvironmentTest, SluiceOptionsOverridesWhatItWouldConflictWith) {
  constexpr char kSplit[] = "experimental { virtual_devices { memory_limit_mb: 1 } }";
  constexpr char kFraction[] = "per_process_gpu_memory_fraction: 0";
  EXPECT_EQ(Applied(kSplit, {{"SLUICE_OPTIONS", kFraction}}).experimental().virtual_devices_size(),
            0);
  EXPECT_FALSE(
      Applied(kFraction, {{"SLUICE_OPTIONS", kSplit}}).has_per_process_gpu_memory_fraction());
  EXPECT_FALSE(Applied("allocator: ASYNC",
                       {{"SLUICE_OPTIONS", "experimental { use_cuda_malloc_async: false }"}})
                   .has_allocator());
}

TEST_F(EnvironmentTest, ABadVariableIsNamedAndChangesNothing) {
  for (const char* name : {"TF_ENABLE_GPU_GARBAGE_COLLECTION", "TF_GPU_ALLOCATOR",
                           "TF_GPU_HOST_MEM_LIMIT_IN_MB", "SLUICE_OPTIONS"}) {
    RuntimeOptions options;
    const absl::Status status =
        Apply({{name, "lots"}, {"TF_FORCE_GPU_ALLOW_GROWTH", "1"}}, options);
    EXPECT_ERROR(status, kInvalidArgument, name);
    EXPECT_THAT(status.message(), HasSubstr("lots"));
    EXPECT_EQ(options.ToString(), "");
  }
}

TEST_F(EnvironmentTest, PrintsTheOriginOfEachValue) {
  ASSERT_OK_AND_ASSIGN(
      RuntimeOptions options,
      RuntimeOptions::Parse("platform: 'a\\nb' headroom_mb: 1 debug { guard: true }",
                            "gpu\n.txtpb"));
  options.proto().set_headroom_mb(2);
  ASSERT_OK(Apply({{"TF_FORCE_GPU_ALLOW_GROWTH", "1"},
                   {"SLUICE_OPTIONS", "experimental { virtual_devices { priority: 1 } }"}},
                  options));
  EXPECT_EQ(options.ToString(),
            R"(allow_growth: true                          # TF_FORCE_GPU_ALLOW_GROWTH
experimental {
  virtual_devices: [{ priority: [1] }]      # SLUICE_OPTIONS
}
platform: "a\nb"                            # gpu\n.txtpb
headroom_mb: 2                              # the program
debug {
  guard: true                               # gpu\n.txtpb
}
)");
}

}  // namespace
}  // namespace sluice
