// A GPT-2 server, on a GPU or on the CPU. It continues the prompts on its command line or, if there
// are none, each line of its input. docs/server.md is the guide.

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <future>
#include <iostream>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/flags/usage.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "common_runtime/runtime/runtime.h"
#include "examples/server/json.h"
#include "examples/server/model.h"
#include "examples/server/scheduler.h"
#include "examples/server/tokenizer.h"
#include "stream_executor/data_type.h"
#include "stream_executor/status_macros.h"

ABSL_FLAG(std::string, model, "",
          "A folder with config.json, model.safetensors and tokenizer.json.");
ABSL_FLAG(std::string, platform, "", "cuda or host. The default is CUDA if there is a GPU.");
ABSL_FLAG(bool, bf16, false, "Whether to compute in bf16, and not in f32.");
ABSL_FLAG(uint32_t, max_tokens, 32, "The most tokens in an answer.");
ABSL_FLAG(float, temperature, 0, "From 0, which always takes the likeliest token, to 100.");
ABSL_FLAG(uint32_t, seed, 0, "For sampling, at a temperature above 0.");
ABSL_FLAG(uint32_t, cache_tokens, 65536,
          "The most that the cache may grow to. More requests wait.");
ABSL_FLAG(std::string, ticket, "", "Another server's answer to /share, to use its weights.");
ABSL_FLAG(bool, json, false, "Whether requests and answers are JSON objects, one on each line.");

namespace server {
namespace {

constexpr size_t kMaxLineBytes = 1 << 20;

// Reads the standard input, without blocking a server that has work to do.
class LineReader {
 public:
  bool is_at_end() const { return is_at_end_; }

  // Returns the whole lines that have come. It blocks only if it `may_wait`. A line of more than
  // kMaxLineBytes loses some of its bytes, but stays too long.
  absl::StatusOr<std::vector<std::string>> Read(bool may_wait) {
    pollfd input{STDIN_FILENO, POLLIN, 0};
    if (is_at_end_ || poll(&input, 1, may_wait ? -1 : 0) <= 0) return std::vector<std::string>();
    char bytes[1 << 16];
    const ssize_t count = read(STDIN_FILENO, bytes, sizeof(bytes));
    if (count < 0) return absl::ErrnoToStatus(errno, "cannot read the input");
    is_at_end_ = count == 0;
    std::vector<std::string> lines = absl::StrSplit(absl::string_view(bytes, count), '\n');
    lines.front() = std::move(partial_) + lines.front();
    partial_ = std::move(lines.back());
    lines.pop_back();
    if (partial_.size() > kMaxLineBytes) partial_.resize(kMaxLineBytes + 1);
    if (is_at_end_ && !partial_.empty()) lines.push_back(partial_);
    return lines;
  }

 private:
  std::string partial_;
  bool is_at_end_ = false;
};

// Each line gets one reply, whose id is the line's number. A bad one does not stop the others.
class Server {
 public:
  Server(Model& model, const Tokenizer& tokenizer)
      : model_(model),
        tokenizer_(tokenizer),
        scheduler_(model, absl::GetFlag(FLAGS_cache_tokens)) {}

  absl::Status Serve(absl::Span<char* const> arguments) {
    for (const char* line : arguments) Accept(line);
    for (LineReader input; arguments.empty() && !input.is_at_end(); Step()) {
      SLUICE_ASSIGN_OR_RETURN(const auto lines, input.Read(/*may_wait=*/scheduler_.is_idle()));
      for (const std::string& line : lines) Accept(line);
    }
    Drain();
    if (failures_ == 0) return absl::OkStatus();
    return absl::UnknownError(absl::StrCat(failures_, " of ", next_id_ - 1, " requests failed"));
  }

 private:
  void Accept(absl::string_view line) {
    const int64_t id = next_id_++;
    const bool is_command = line == "/sleep" || line == "/wake" || line == "/share";
    const absl::Status status = is_command ? Obey(id, line) : Submit(id, line);
    if (!status.ok()) Fail(id, status);
  }

  absl::Status Obey(int64_t id, absl::string_view command) {
    if (command == "/share") {
      SLUICE_ASSIGN_OR_RETURN(const std::string ticket, model_.Share());
      Reply(ticket, {{"id", id}, {"ticket", ticket}});
      return absl::OkStatus();
    }
    Drain();
    SLUICE_RETURN_IF_ERROR(command == "/sleep" ? model_.Sleep() : model_.Wake());
    is_asleep_ = command == "/sleep";
    const uint64_t bytes = model_.held_bytes();
    Reply(absl::StrFormat("%s, holding %d MiB", is_asleep_ ? "asleep" : "awake", bytes >> 20),
          {{"id", id}, {"held_bytes", bytes}});
    return absl::OkStatus();
  }

  absl::Status Submit(int64_t id, absl::string_view line) {
    if (is_asleep_) return absl::FailedPreconditionError("the server is asleep: send /wake");
    if (line.size() > kMaxLineBytes) {
      return absl::InvalidArgumentError(absl::StrCat("it is over ", kMaxLineBytes, " bytes long"));
    }
    Json json = {{"prompt", line}};
    if (is_json_) json = Json::parse(line, /*cb=*/nullptr, /*allow_exceptions=*/false);
    if (!Field(json, "prompt").is_string()) {
      return absl::InvalidArgumentError("it is not a JSON object with a prompt");
    }
    json.emplace("max_tokens", absl::GetFlag(FLAGS_max_tokens));
    json.emplace("temperature", absl::GetFlag(FLAGS_temperature));
    json.emplace("seed", absl::GetFlag(FLAGS_seed));
    const std::optional<int64_t> max_tokens = IntegerIn(json["max_tokens"], 0, UINT32_MAX);
    const std::optional<int64_t> seed = IntegerIn(json["seed"], 0, UINT32_MAX);
    const double temperature =
        json["temperature"].is_number() ? json["temperature"].get<double>() : -1;
    if (json.size() != 4 || !max_tokens || !seed || !(temperature >= 0 && temperature <= 100)) {
      return absl::InvalidArgumentError(
          "its settings can be max_tokens and seed, which are unsigned 32-bit integers, and a "
          "temperature from 0 to 100");
    }
    // Encoding holds up every other request, so text that cannot fit is not encoded.
    const auto& text = json["prompt"].get_ref<const std::string&>();
    const int64_t positions = model_.config().positions;
    if (text.size() > positions * tokenizer_.longest_token_bytes()) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "the prompt has %d bytes, which is over %d tokens", text.size(), positions));
    }
    SLUICE_ASSIGN_OR_RETURN(auto prompt, tokenizer_.Encode(text));
    return scheduler_.Submit({id, std::move(prompt), *max_tokens, static_cast<float>(temperature),
                              static_cast<uint32_t>(*seed)});
  }

  void Step() {
    for (const auto& [request, status, tokens] : scheduler_.Step()) {
      if (!status.ok()) {
        Fail(request.id, status);
        continue;
      }
      const std::string text = tokenizer_.Decode(tokens);
      Reply(tokenizer_.Decode(request.prompt) + text, {{"id", request.id},
                                                       {"prompt_tokens", request.prompt},
                                                       {"tokens", tokens},
                                                       {"text", text}});
    }
  }

  void Drain() {
    while (!scheduler_.is_idle()) Step();
  }

  void Reply(const std::string& text, const Json& json) const {
    // Bytes that are not UTF-8 become U+FFFD in JSON, as they do in `transformers`.
    std::cout << (is_json_ ? json.dump(-1, ' ', false, Json::error_handler_t::replace) : text)
              << '\n'
              << std::flush;
  }

  void Fail(int64_t id, const absl::Status& status) {
    ++failures_;
    if (is_json_) return Reply("", {{"id", id}, {"error", status.message()}});
    std::cerr << "server: request " << id << ": " << status.message() << "\n";
  }

  Model& model_;
  const Tokenizer& tokenizer_;
  Scheduler scheduler_;
  const bool is_json_ = absl::GetFlag(FLAGS_json);
  bool is_asleep_ = false;
  int64_t next_id_ = 1;
  int64_t failures_ = 0;
};

absl::Status Run(const std::string& folder, absl::Span<char* const> arguments) {
  // The tokenizer loads while the device starts.
  auto loading = std::async(std::launch::async, Tokenizer::Read, folder + "/tokenizer.json");
  sluice::RuntimeOptions options;
  const std::string platform = absl::GetFlag(FLAGS_platform);
  if (!platform.empty()) options.proto().set_platform(platform);
  SLUICE_RETURN_IF_ERROR(options.ApplyEnvironment());
  SLUICE_ASSIGN_OR_RETURN(const auto runtime, sluice::Runtime::Create(options));
  const auto type = absl::GetFlag(FLAGS_bf16) ? sluice::DataType::kBF16 : sluice::DataType::kF32;
  SLUICE_ASSIGN_OR_RETURN(
      const auto model,
      Model::Load(runtime->default_device(), {folder, type, absl::GetFlag(FLAGS_ticket)}));
  SLUICE_ASSIGN_OR_RETURN(const Tokenizer tokenizer, loading.get());
  return Server(*model, tokenizer).Serve(arguments);
}

}  // namespace
}  // namespace server

int main(int argc, char** argv) {
  absl::SetProgramUsageMessage("Continues text with GPT-2: server --model=FOLDER [PROMPT...]");
  const std::vector<char*> arguments = absl::ParseCommandLine(argc, argv);
  const std::string folder = absl::GetFlag(FLAGS_model);
  if (folder.empty()) {
    std::cerr << "server: name a folder with --model. examples/server/download fetches one.\n";
    return 2;
  }
  const absl::Status status = server::Run(folder, absl::MakeSpan(arguments).subspan(1));
  if (!status.ok()) std::cerr << "server: " << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
