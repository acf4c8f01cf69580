// Runs the model and its scheduler under the race checker, and compares their tokens with
// TinyModel's logits. It takes a GPU, unless GPT2_TEST_PLATFORM names another platform.

#include "examples/server/model.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "common_runtime/runtime/runtime.h"
#include "examples/server/config.h"
#include "examples/server/scheduler.h"
#include "examples/server/test/tiny_model.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/checker/no_findings.h"
#include "stream_executor/data_type.h"

namespace server {
namespace {

using ::sluice::DataType;
using ::testing::HasSubstr;
using ::testing::SizeIs;

Request MakeRequest(int64_t id, size_t length, int64_t max_tokens) {
  Request request{id, std::vector<int32_t>(length), max_tokens};
  for (size_t i = 0; i < length; ++i)
    request.prompt[i] = static_cast<int32_t>((id * 31 + i * i) % 261);
  return request;
}

class ModelTest : public testing::TestWithParam<DataType> {
 protected:
  void SetUp() override {
    sluice::RuntimeOptions options;
    const char* platform = std::getenv("GPT2_TEST_PLATFORM");
    options.proto().set_platform(platform != nullptr ? platform : "cuda");
    options.proto().mutable_debug()->set_race_checker(true);
    options.proto().mutable_experimental()->add_virtual_devices()->add_memory_limit_mb(256);
    auto runtime = sluice::Runtime::Create(options);
    if (absl::IsUnavailable(runtime.status()) && std::getenv("SLUICE_REQUIRE_GPU") == nullptr) {
      GTEST_SKIP() << runtime.status();
    }
    ASSERT_TRUE(runtime.ok()) << runtime.status();
    runtime_ = *std::move(runtime);
    Load();
  }

  void TearDown() override {
    if (runtime_ == nullptr) return;
    const auto checker = runtime_->race_checker();
    model_.reset();
    runtime_.reset();
    EXPECT_TRUE(sluice::NoFindings(*checker));
  }

  void Load(const char* stored_type = "F32") {
    auto model = Model::Load(runtime_->default_device(),
                             {tiny_.Write(testing::TempDir(), stored_type), GetParam()});
    ASSERT_TRUE(model.ok()) << model.status();
    model_ = *std::move(model);
  }

  // The requests arrive `per_step` at a time. The answers are in the order in which they ended.
  std::vector<Answer> Serve(const std::vector<Request>& requests, size_t per_step = SIZE_MAX,
                            int64_t cache_tokens = INT32_MAX) {
    Scheduler scheduler(*model_, cache_tokens);
    std::vector<Answer> answers;
    for (size_t next = 0; next < requests.size() || !scheduler.is_idle();) {
      for (size_t i = 0; i < per_step && next < requests.size(); ++i) {
        EXPECT_EQ(scheduler.Submit(requests[next++]), absl::OkStatus());
      }
      for (Answer& answer : scheduler.Step()) answers.push_back(std::move(answer));
    }
    EXPECT_THAT(answers, SizeIs(requests.size()));
    return answers;
  }

  void AllowNoMoreMemory() {
    const auto sibling = runtime_->default_device().CreatePool("limit");
    ASSERT_TRUE(sibling.ok()) << sibling.status();
    ASSERT_EQ((*sibling)->SetLimit(model_->held_bytes()), absl::OkStatus());
  }

  // Each token must have the highest logit, to within rounding. Logits span about 6.
  void ExpectGreedy(const std::vector<Answer>& answers) {
    for (const auto& [request, status, tokens] : answers) {
      ASSERT_EQ(status, absl::OkStatus());
      ASSERT_THAT(tokens, SizeIs(request.max_tokens));
      std::vector<int32_t> sequence = request.prompt;
      sequence.insert(sequence.end(), tokens.begin(), tokens.end());
      const auto logits = tiny_.Logits(sequence);
      for (size_t i = request.prompt.size(); i < sequence.size(); ++i) {
        const std::vector<double>& row = logits[i - 1];
        ASSERT_NEAR(row.at(sequence[i]), *std::max_element(row.begin(), row.end()),
                    GetParam() == DataType::kF32 ? 1e-4 : 0.15)
            << "request " << request.id << " at position " << i;
      }
    }
  }

  TinyModel tiny_;
  std::unique_ptr<sluice::Runtime> runtime_;
  std::unique_ptr<Model> model_;
};

INSTANTIATE_TEST_SUITE_P(, ModelTest, testing::Values(DataType::kF32, DataType::kBF16),
                         [](const auto& type) { return absl::StrCat(type.param); });

TEST_P(ModelTest, ReadsWeightsOfEachType) {
  for (const char* type : {"F32", "F16", "BF16"}) {
    ASSERT_NO_FATAL_FAILURE(Load(type));
    ExpectGreedy(Serve({MakeRequest(1, 3, 20)}));
  }
}

TEST_P(ModelTest, RunsOtherShapes) {
  for (const Config& config : {Config{261, 40, 1, 5, 320, 40}, Config{9001, 40, 1, 2, 16, 520},
                               Config{261, 40, 1, 1, 256, 8}}) {
    tiny_ = TinyModel(config);
    ASSERT_NO_FATAL_FAILURE(Load());
    ExpectGreedy(Serve({MakeRequest(1, 7, 6), MakeRequest(2, 1, 9)}));
  }
}

TEST_P(ModelTest, BatchesMoreRequestsThanAStepHolds) {
  std::vector<Request> requests(80);
  for (int i = 0; i < 80; ++i) requests[i] = MakeRequest(i, 1 + i % 17, i % 11);
  ExpectGreedy(Serve(requests));
}

TEST_P(ModelTest, AShortRequestJoinsALongOneAndEndsFirst) {
  const auto answers = Serve({MakeRequest(1, 4, 30), MakeRequest(2, 9, 3)}, /*per_step=*/1);
  ExpectGreedy(answers);
  EXPECT_EQ(answers[0].request.id, 2);
}

TEST_P(ModelTest, ALongPromptTakesSeveralStepsAndStopsAtTheLastPosition) {
  const auto answers = Serve({MakeRequest(1, 2, 5), MakeRequest(2, 590, 100)});
  ExpectGreedy(answers);
  EXPECT_THAT(answers[1].tokens, SizeIs(10));
}

TEST_P(ModelTest, RequestsWaitForRoomInTheCacheAndReuseIt) {
  const auto answers = Serve({MakeRequest(1, 9, 3), MakeRequest(2, 2, 16), MakeRequest(3, 4, 1)},
                             SIZE_MAX, /*cache_tokens=*/30);
  ExpectGreedy(answers);
  EXPECT_EQ(answers[0].request.id, 1);
  EXPECT_EQ(answers[1].request.id, 3);
}

TEST_P(ModelTest, TheCacheGrowsUnderItsGraphsAndKeepsItsContents) {
  ExpectGreedy(Serve({MakeRequest(1, 1, 8)}));
  Scheduler scheduler(*model_, 100);
  ASSERT_EQ(scheduler.Submit(MakeRequest(2, 1, 2)), absl::OkStatus());
  ASSERT_THAT(scheduler.Step(), SizeIs(0));
  const uint64_t before = model_->held_bytes();
  ASSERT_EQ(model_->Reserve(1, 38'000), absl::OkStatus());
  EXPECT_GT(model_->held_bytes(), before + (8 << 20));
  const std::vector<Answer> answers = scheduler.Step();
  ASSERT_THAT(answers, SizeIs(1));
  ExpectGreedy(answers);
}

TEST_P(ModelTest, ARequestThatMemoryCannotHoldFailsAlone) {
  tiny_ = TinyModel({261, 100'000, 100, 1, 8, 8});
  ASSERT_NO_FATAL_FAILURE(Load());
  const auto answers = Serve({MakeRequest(1, 1, 99'000), MakeRequest(2, 1, 1)});
  EXPECT_TRUE(absl::IsResourceExhausted(answers[0].status)) << answers[0].status;
  EXPECT_EQ(answers[1].status, absl::OkStatus());
}

TEST_P(ModelTest, RequestsWaitForMemoryAndNoneRunsOutHalfWay) {
  // The logits of 40 rows need several more pages than those of one.
  tiny_ = TinyModel({100'000, 40, 16, 1, 8, 8});
  ASSERT_NO_FATAL_FAILURE(Load());
  ExpectGreedy(Serve({MakeRequest(0, 1, 2)}));
  ASSERT_NO_FATAL_FAILURE(AllowNoMoreMemory());
  std::vector<Request> requests(40);
  for (int i = 0; i < 40; ++i) requests[i] = MakeRequest(i, 1, 1 + i % 3);
  ExpectGreedy(Serve(requests));
}

TEST_P(ModelTest, TheCacheGivesItsSpareMemoryToANewGraph) {
  tiny_ = TinyModel({100'000, 600, 16, 1, 8, 8});
  ASSERT_NO_FATAL_FAILURE(Load());
  ASSERT_EQ(model_->Reserve(1, 38'000), absl::OkStatus());
  ASSERT_NO_FATAL_FAILURE(AllowNoMoreMemory());
  ExpectGreedy(Serve({MakeRequest(1, 8, 2)}));
}

TEST_P(ModelTest, StopsAtTheEndToken) {
  const std::vector<int32_t> whole = Serve({MakeRequest(1, 3, 10)})[0].tokens;
  for (const bool is_list : {false, true}) {
    auto& end = tiny_.config_json["eos_token_id"] = whole[5];
    if (is_list) end = std::vector{whole[5]};
    ASSERT_NO_FATAL_FAILURE(Load());
    EXPECT_EQ(Serve({MakeRequest(1, 3, 10)})[0].tokens,
              std::vector(whole.begin(), std::find(whole.begin(), whole.end(), whole[5])));
  }
}

TEST_P(ModelTest, SamplesFromTheSoftmax) {
  constexpr int kDraws = 2048;
  std::vector<Request> requests(kDraws, MakeRequest(1, 1, 1));
  for (int i = 0; i < kDraws; ++i) {
    requests[i].temperature = 0.5;
    requests[i].seed = i;
  }
  std::vector<double> shares = tiny_.Logits(requests[0].prompt)[0];
  double total = 0;
  for (double& share : shares) total += share = std::exp(share / 0.5);
  std::vector<int> counts(shares.size());
  for (const Answer& answer : Serve(requests)) ++counts.at(answer.tokens.at(0));
  for (size_t token = 0; token < shares.size(); ++token) {
    const double expected = kDraws * shares[token] / total;
    EXPECT_NEAR(counts[token], expected, 3 + 4 * std::sqrt(expected)) << token;
  }
}

TEST_P(ModelTest, SleepsWithNoMemoryAndWakesWithItsGraphs) {
  const std::vector<Request> requests = {MakeRequest(1, 9, 4), MakeRequest(2, 3, 8)};
  ExpectGreedy(Serve(requests));
  ASSERT_EQ(model_->Sleep(), absl::OkStatus());
  EXPECT_EQ(model_->held_bytes(), 0);
  EXPECT_TRUE(absl::IsFailedPrecondition(Serve(requests)[0].status));
  ASSERT_EQ(model_->Wake(), absl::OkStatus());
  ExpectGreedy(Serve(requests));
}

TEST_P(ModelTest, RefusesARequestThatCouldNeverRun) {
  Scheduler scheduler(*model_, 100);
  EXPECT_THAT(scheduler.Submit(MakeRequest(1, 0, 1)).message(), HasSubstr("has 0 tokens"));
  EXPECT_THAT(scheduler.Submit(MakeRequest(1, 600, 1)).message(), HasSubstr("from 1 to 599"));
  EXPECT_THAT(scheduler.Submit(MakeRequest(1, 50, 51)).message(), HasSubstr("the cache 100"));
  EXPECT_THAT(scheduler.Submit({1, {261}, 1}).message(), HasSubstr("no token 261"));
  EXPECT_TRUE(scheduler.is_idle());
}

}  // namespace
}  // namespace server
