// Runs the server as a user would, on the Host platform and under the race checker.

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>

#include "absl/strings/str_cat.h"
#include "examples/run_command.h"
#include "examples/server/json.h"
#include "examples/server/test/tiny_model.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace server {
namespace {

using ::examples::Outcome;
using ::examples::RunCommand;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

class ServerTest : public testing::Test {
 protected:
  std::string Command(const std::string& arguments, const char* program = "server") const {
    return absl::StrCat("SLUICE_OPTIONS='debug { race_checker: true }' examples/server/", program,
                        " --platform=host --max_tokens=5 --model=", folder_, " ", arguments);
  }

  Outcome Run(const std::string& arguments, const std::string& input = "") const {
    std::ofstream(folder_ + "/input") << input;
    const Outcome outcome = RunCommand(absl::StrCat(Command(arguments), " <", folder_, "/input"));
    EXPECT_THAT(outcome.output, Not(HasSubstr("race checker")));
    return outcome;
  }

  void ExpectRefusal(const std::string& message) const {
    const Outcome outcome = Run("hello");
    EXPECT_EQ(outcome.exit_code, 1);
    EXPECT_THAT(outcome.output, HasSubstr(message));
  }

  std::string folder_ = TinyModel().Write(testing::TempDir());
};

TEST_F(ServerTest, ContinuesArgumentsAndLinesAlike) {
  const Outcome outcome = Run("'the cat' né");
  EXPECT_EQ(outcome.exit_code, 0);
  EXPECT_THAT(outcome.output, StartsWith("the cat"));
  EXPECT_THAT(outcome.output, HasSubstr("\nné"));
  EXPECT_GE(outcome.output.size(), std::string("the cat12345\nné12345\n").size());
  EXPECT_EQ(Run("", "the cat\nné").output, outcome.output);
}

TEST_F(ServerTest, ABadRequestGetsAnErrorAndTheOthersGoOn) {
  const Outcome outcome = Run("--json", R"({"prompt": "he", "max_tokens": 2}
{"prompt": "he
{"prompt": ""}
{"prompt": "he", "max_tokens": -1}
{"prompt": "he", "temperature": "hot"}
{"prompt": "he", "top_k": 3}
)");
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_THAT(outcome.output,
              ContainsRegex(R"("id":1,"prompt_tokens":\[256\],.*"tokens":\[[0-9]+,[0-9]+\])"));
  EXPECT_THAT(outcome.output, HasSubstr(R"(not a JSON object with a prompt","id":2)"));
  EXPECT_THAT(outcome.output, HasSubstr("server: 5 of 6 requests failed"));
}

TEST_F(ServerTest, RefusesLongTextWithoutEncodingIt) {
  // The model has 600 positions, and its longest token has 13 bytes.
  std::string input;
  for (const int bytes : {7800, 7801, 1 << 20, (1 << 20) + 1, 8 << 20}) {
    input += std::string(bytes, 'a') + "\n";
  }
  EXPECT_THAT(
      Run("", input + "hello").output,
      StartsWith("server: request 1: the prompt has 7800 tokens, and needs from 1 to 599\n"
                 "server: request 2: the prompt has 7801 bytes, which is over 600 tokens\n"
                 "server: request 3: the prompt has 1048576 bytes, which is over 600 tokens\n"
                 "server: request 4: it is over 1048576 bytes long\n"
                 "server: request 5: it is over 1048576 bytes long\nhello"));
}

TEST_F(ServerTest, ASeedRepeatsItsSample) {
  const std::string sample = Run("--temperature=1 --seed=1 hello").output;
  EXPECT_EQ(Run("--temperature=1 --seed=1 hello").output, sample);
  EXPECT_NE(Run("--temperature=1 --seed=2 hello").output, sample);
}

TEST_F(ServerTest, SleepsAndWakes) {
  const std::string answer = Run("hello").output;
  const std::string output = Run("", "hello\n/sleep\nhello\n/wake\nhello\n").output;
  EXPECT_THAT(output, StartsWith(answer + "asleep, holding 0 MiB\n" +
                                 "server: request 3: the server is asleep: send /wake\nawake"));
  EXPECT_THAT(output, HasSubstr(" MiB\n" + answer));
}

TEST_F(ServerTest, ASecondProcessServesFromTheSameWeights) {
  const std::string answer = Run("hello").output;
  // The first server's input stays open until the others have ended. They have no weights' file.
  const Outcome outcome = RunCommand(
      absl::StrCat("{ mkfifo ", folder_, "/done; { echo /share; cat ", folder_, "/done; } | ",
                   Command(""), " | { read -r ticket; rm ", folder_, "/model.safetensors; ",
                   Command("--ticket=$ticket hello /sleep hello"), "; ",
                   Command("--ticket=$ticket --bf16 hello"), "; : >", folder_, "/done; }; }"));
  EXPECT_THAT(outcome.output, StartsWith(answer + "server: request 2: "));
  EXPECT_THAT(outcome.output, HasSubstr("\n" + answer + "server: 1 of 3 requests failed"));
  EXPECT_THAT(outcome.output, HasSubstr("the ticket's weights are of another model or type"));
  EXPECT_THAT(outcome.output, Not(HasSubstr("race checker")));
}

TEST_F(ServerTest, TheRaceCheckerNoticesIfAStepIsNotWaitedFor) {
  EXPECT_THAT(RunCommand("SKIPPED_WAIT=1 " + Command("hello", "server_without_wait")).output,
              ContainsRegex("add a wait .*: call Synchronize on 'model'"));
}

TEST_F(ServerTest, NamesAFileThatIsCutOffOrMissing) {
  for (const std::string name : {"/config.json", "/tokenizer.json", "/model.safetensors"}) {
    folder_ = TinyModel().Write(testing::TempDir());
    const std::string path = folder_ + name;
    for (const uint64_t bytes : {std::filesystem::file_size(path) - 1, 50UL, 5UL, 0UL}) {
      std::filesystem::resize_file(path, bytes);
      ExpectRefusal(path + ": it is cut off");
    }
    std::filesystem::remove(path);
    ExpectRefusal("cannot open " + path);
  }
  EXPECT_EQ(RunCommand("examples/server/server hello").exit_code, 2);
}

TEST_F(ServerTest, NamesAFileOfAnotherKind) {
  const std::string path = folder_ + "/model.safetensors";
  std::ofstream(path, std::ios::app) << "x";
  ExpectRefusal("it has data after its last tensor");
  std::ofstream(path) << "<!DOCTYPE html>";
  ExpectRefusal("it is not a safetensors file");
  std::ofstream(path) << std::string("\2\0\0\0\0\0\0\0[]", 10);
  ExpectRefusal("its header is not a JSON object");
}

TEST_F(ServerTest, NamesWhatIsMalformed) {
  const struct {
    Json TinyModel::* file;
    const char* patch;
    const char* message;
  } cases[] = {
      {&TinyModel::config_json, R"({"model_type": "llama"})", R"(model_type must be "gpt2")"},
      {&TinyModel::config_json, R"({"n_head": 0})", "n_head must be an integer from 1"},
      {&TinyModel::config_json, R"({"n_head": 4})", "n_embd / n_head must be a multiple of 8"},
      {&TinyModel::config_json, R"({"layer_norm_epsilon": "x"})", "layer_norm_epsilon must be"},
      {&TinyModel::config_json, R"({"n_layer": 3})", "it has no tensor 'h.2.ln_1.weight'"},
      {&TinyModel::config_json, R"({"n_layer": 1})", "but config.json's n_layer is 1"},
      {&TinyModel::config_json, R"({"eos_token_id": 261})", "must be one integer from 0 to 260"},
      {&TinyModel::config_json, R"({"eos_token_id": [1, 2]})", "eos_token_id must be one integer"},
      {&TinyModel::config_json, R"({"n_positions": 9})", "600x48, but config.json makes it 9x48"},
      {&TinyModel::header_patch, R"({"ln_f.bias": {"shape": [-48]}})", "'ln_f.bias' has a bad"},
      {&TinyModel::header_patch, R"({"ln_f.bias": {"data_offsets": [8, 0]}})", "has a bad"},
      {&TinyModel::header_patch, R"({"ln_f.bias": {"data_offsets": [0, 192]}})", "overlap"},
      {&TinyModel::header_patch, R"({"ln_f.bias": {"dtype": "I32"}})", "is I32, and not F32"},
      {&TinyModel::header_patch, R"({"ln_f.bias": {"dtype": "F16"}})", "192 bytes, and needs 96"},
      {&TinyModel::tokenizer_json, R"({"pre_tokenizer": 1})", "not a byte-level BPE"},
      {&TinyModel::tokenizer_json, R"({"model": {"vocab": {"a": null}}})", "has no token 'a'"},
      {&TinyModel::tokenizer_json, R"({"model": {"vocab": {"a": -1}}})", "'a' has a bad id"},
      {&TinyModel::tokenizer_json, R"({"model": {"vocab": {"€": 1}}})", "'€' is not bytes"},
      {&TinyModel::tokenizer_json, R"({"model": {"merges": ["h e", "a b"]}})", "merge 1 is not"},
      {&TinyModel::tokenizer_json, R"({"added_tokens": [{"id": 1}]})", "an added token has a bad"},
      {&TinyModel::tokenizer_json, R"({"pre_tokenizer": {"use_regex": false}})", "use_regex must"},
      {&TinyModel::tokenizer_json,
       R"({"added_tokens": [{"id": 1, "content": "a", "lstrip": true}]})", "lstrip must be false"},
      {&TinyModel::tokenizer_json,
       R"({"added_tokens": [{"id": 1, "content": "a", "rstrip": true}]})", "rstrip must be false"},
      {&TinyModel::tokenizer_json,
       R"({"added_tokens": [{"id": 1, "content": "a", "single_word": true}]})",
       "single_word must be false"},
  };
  for (const auto& [file, patch, message] : cases) {
    TinyModel model;
    (model.*file).merge_patch(Json::parse(patch));
    folder_ = model.Write(testing::TempDir());
    ExpectRefusal(message);
  }
}

}  // namespace
}  // namespace server
