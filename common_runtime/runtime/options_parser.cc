#include "common_runtime/runtime/options_parser.h"

#include <iconv.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/cleanup/cleanup.h"
#include "absl/log/absl_check.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/string_view.h"
#include "absl/strings/strip.h"
#include "common_runtime/runtime/options.pb.h"
#include "common_runtime/runtime/options_schema.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "google/protobuf/message.h"
#include "google/protobuf/text_format.h"
#include "google/protobuf/util/json_util.h"
#include "re2/re2.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/base/quote.h"

namespace sluice::internal {
namespace {

namespace pb = ::google::protobuf;

constexpr int kDeepestBlocks = 16;

absl::Status LargerThan(size_t limit_bytes) {
  return absl::InvalidArgumentError(
      absl::StrCat("it is larger than the limit of ", FormatBytes(limit_bytes)));
}

absl::StatusOr<std::string> FromUtf16(std::string bytes) {
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    return absl::ErrnoToStatus(errno, "it is UTF-16, which this system cannot convert");
  }
  const absl::Cleanup close = [&] { iconv_close(converter); };
  std::string text(2 * bytes.size(), '\0');
  char* from = bytes.data();
  char* to = text.data();
  size_t unread = bytes.size();
  size_t room = text.size();
  if (iconv(converter, &from, &unread, &to, &room) == static_cast<size_t>(-1)) {
    return absl::InvalidArgumentError("it starts as UTF-16 but is not. Save it as UTF-8.");
  }
  text.resize(text.size() - room);
  return text;
}

// Keeps the first error that protobuf reports. Its lines and columns count from zero.
class FirstError final : public pb::io::ErrorCollector {
 public:
  void RecordError(int line, pb::io::ColumnNumber column, absl::string_view text) override {
    if (!message.empty()) return;
    place = {line, column};
    message = text;
  }

  std::pair<int, int> place;
  std::string message;
};

// Shortens and escapes a message of protobuf's, which quotes the input whatever is in it.
std::string Printable(absl::string_view message) {
  constexpr size_t kShownAtEachEnd = 150;
  std::string text(message);
  absl::RemoveExtraAsciiWhitespace(&text);
  if (text.size() > 2 * kShownAtEachEnd) {
    text =
        absl::StrCat(Utf8Prefix(text, kShownAtEachEnd), "...", Utf8Suffix(text, kShownAtEachEnd));
  }
  // The types that stand for a whole file are not the user's concern.
  text = absl::StrReplaceAll(text, {{"sluice.TextFile", "sluice.OptionsProto"},
                                    {"sluice.JsonFile", "sluice.OptionsProto"}});
  return absl::StrReplaceAll(absl::CHexEscape(text), {{"\\\"", "\""}, {"\\'", "'"}});
}

void ListFields(const pb::Descriptor& block, std::vector<const pb::FieldDescriptor*>& fields) {
  for (int i = 0; i < block.field_count(); ++i) fields.push_back(block.field(i));
  for (int i = 0; i < block.nested_type_count(); ++i) ListFields(*block.nested_type(i), fields);
}

// Lists the values of each enum setting. Protobuf's message about a bad value gives neither the
// choices nor, in JSON, the setting.
std::string EnumChoices(const pb::Descriptor& options) {
  std::vector<const pb::FieldDescriptor*> fields;
  ListFields(options, fields);
  std::string text;
  for (const pb::FieldDescriptor* field : fields) {
    const pb::EnumDescriptor* type = field->enum_type();
    if (type == nullptr) continue;
    absl::StrAppend(&text, " (", field->name(), " takes");
    for (int i = 0; i < type->value_count(); ++i)
      absl::StrAppend(&text, i > 0 ? ", " : " ", type->value(i)->name());
    text += ")";
  }
  return text;
}

// Returns the last key before `place`. Protobuf's message about a bad value does not name it.
std::string KeyBefore(absl::string_view text, std::pair<int, int> place) {
  pb::io::ArrayInputStream input(text.data(), static_cast<int>(text.size()));
  FirstError ignored;
  pb::io::Tokenizer tokens(&input, &ignored);
  tokens.set_comment_style(pb::io::Tokenizer::SH_COMMENT_STYLE);
  std::string key;
  while (tokens.Next() && std::pair(tokens.current().line, tokens.current().column) <= place) {
    const std::string& token = tokens.current().text;
    if (tokens.previous().type == pb::io::Tokenizer::TYPE_IDENTIFIER &&
        (token == ":" || token == "{" || token == "<" || token == "=")) {
      key = tokens.previous().text;
    }
  }
  return key;
}

absl::Status ParseText(const std::string& text, pb::Message& message) {
  FirstError error;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.SetRecursionLimit(kDeepestBlocks);
  if (parser.ParseFromString(text, &message)) return absl::OkStatus();
  const std::string key = KeyBefore(text, error.place);
  return absl::InvalidArgumentError(absl::StrCat(
      "line ", error.place.first + 1, key.empty() ? "" : absl::StrCat(", at ", Printable(key)),
      ": ", Printable(error.message)));
}

// Text format and the environment take True and 1 for true, so JSON does too.
void NormalizeBooleans(const pb::Descriptor& options, std::string& json) {
  std::vector<const pb::FieldDescriptor*> fields;
  ListFields(options, fields);
  std::vector<absl::string_view> keys;
  for (const pb::FieldDescriptor* field : fields) {
    if (field->type() == pb::FieldDescriptor::TYPE_BOOL)
      keys.insert(keys.end(), {field->name(), field->json_name()});
  }
  for (const auto& [word, digit] : {std::pair("true", "1"), std::pair("false", "0")}) {
    const std::string value = absl::StrCat("(?i:", word, "|", digit, ")");
    const RE2 setting(absl::StrFormat(R"re(("(?:%s)"\s*:\s*)(?:%s|"%s")(\s*[,}]))re",
                                      absl::StrJoin(keys, "|"), value, value));
    RE2::GlobalReplace(&json, setting, absl::StrCat("\\1", word, "\\2"));
  }
}

absl::Status ParseJson(std::string json, pb::Message& message) {
  NormalizeBooleans(*NewReflectedOptions()->GetDescriptor(), json);
  pb::util::JsonParseOptions strict;
  // Otherwise the last of two values for one key would win silently.
  strict.allow_legacy_nonconformant_behavior = false;
  strict.case_insensitive_enum_parsing = true;
  const absl::Status status = pb::util::JsonStringToMessage(json, &message, strict);
  if (!status.ok()) return absl::InvalidArgumentError(Printable(status.message()));
  // A number that the enum lacks is set aside as an unknown field.
  const size_t bytes = message.ByteSizeLong();
  message.DiscardUnknownFields();
  return message.ByteSizeLong() == bytes ? status
                                         : absl::InvalidArgumentError("unknown enum value");
}

// The paths of the keys that only TensorFlow has, in a file of either syntax that has parsed.
std::vector<std::string> ListIgnoredKeys(absl::string_view text) {
  const RE2 capital("[A-Z]");
  pb::io::ArrayInputStream input(text.data(), static_cast<int>(text.size()));
  FirstError ignored;
  pb::io::Tokenizer tokens(&input, &ignored);
  tokens.set_comment_style(pb::io::Tokenizer::SH_COMMENT_STYLE);
  // Each open block's path and a dot, and then the latest key's path.
  std::vector<std::string> prefixes = {""};
  std::string path;
  std::vector<std::string> found;
  while (tokens.Next()) {
    const std::string& token = tokens.current().text;
    const bool opens = token == "{" || token == "<";
    const auto before = tokens.previous().type;
    if ((opens || token == ":" || token == "[") && (before == pb::io::Tokenizer::TYPE_IDENTIFIER ||
                                                    before == pb::io::Tokenizer::TYPE_STRING)) {
      std::string key = absl::StrReplaceAll(tokens.previous().text, {{"\"", ""}});
      RE2::GlobalReplace(&key, capital, "_\\0");
      path = prefixes.back() + absl::AsciiStrToLower(key);
      if (IsOnlyTensorFlows(path) && !absl::c_linear_search(found, path)) found.push_back(path);
    }
    if (opens) prefixes.push_back(path.empty() ? "" : path + ".");
    if ((token == "}" || token == ">") && prefixes.size() > 1) prefixes.pop_back();
  }
  return found;
}

// Moves the fields in the wrapper up beside the others, and drops those that are TensorFlow's.
absl::StatusOr<OptionsProto> Unwrap(const pb::Message& message) {
  const pb::Reflection& reflection = *message.GetReflection();
  const pb::FieldDescriptor* wrapper = message.GetDescriptor()->FindFieldByName(kWrapperField);
  const pb::Message& wrapped = reflection.GetMessage(message, wrapper);
  OptionsProto inner;
  OptionsProto outer;
  ABSL_CHECK(inner.ParseFromString(wrapped.SerializeAsString()));
  const std::unique_ptr<pb::Message> own_fields = NewReflectedOptions();
  ABSL_CHECK(own_fields->ParseFromString(message.SerializeAsString()));
  own_fields->DiscardUnknownFields();
  ABSL_CHECK(outer.ParseFromString(own_fields->SerializeAsString()));

  const std::vector<Setting> outside = SettingsOf(outer);
  for (const Setting& setting : SettingsOf(inner)) {
    if (absl::c_none_of(outside, [&](const Setting& other) { return other.path == setting.path; }))
      continue;
    return absl::InvalidArgumentError(
        absl::StrCat(setting.path, " is set both inside and outside ", kWrapperField));
  }
  outer.MergeFrom(inner);
  return outer;
}

}  // namespace

absl::StatusOr<std::string> ReadTextFile(const std::string& path, size_t limit_bytes) {
  std::FILE* file = std::fopen(path.c_str(), "rbe");
  if (file == nullptr) return absl::ErrnoToStatus(errno, "cannot open it");
  const absl::Cleanup close = [&] { std::fclose(file); };
  std::string bytes(limit_bytes + 1, '\0');
  bytes.resize(std::fread(bytes.data(), 1, bytes.size(), file));
  if (std::ferror(file) != 0) return absl::ErrnoToStatus(errno, "cannot read it");
  if (bytes.size() > limit_bytes) return LargerThan(limit_bytes);
  const bool is_utf16 = absl::StartsWith(bytes, "\xFF\xFE") || absl::StartsWith(bytes, "\xFE\xFF");
  return is_utf16 ? FromUtf16(std::move(bytes)) : bytes;
}

absl::StatusOr<OptionsProto> ParseOptions(absl::string_view text,
                                          std::vector<std::string>* warnings) {
  if (text.size() > kLargestOptionsBytes) return LargerThan(kLargestOptionsBytes);
  absl::ConsumePrefix(&text, "\xEF\xBB\xBF");
  // In text format only a line feed ends a comment, so every line must end in one.
  const std::string lines = absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}});
  const bool is_json = absl::StartsWith(absl::StripLeadingAsciiWhitespace(lines), "{");
  const std::unique_ptr<pb::Message> message = NewOptionsFile(is_json);
  absl::Status status = is_json ? ParseJson(lines, *message) : ParseText(lines, *message);
  if (status.ok()) {
    if (const auto keys = ListIgnoredKeys(lines); warnings != nullptr && !keys.empty()) {
      warnings->push_back(
          absl::StrCat("Sluice reads only the GPU options of a TensorFlow config, and ignores ",
                       absl::StrJoin(keys, ", ")));
    }
    return Unwrap(*message);
  }
  if (!absl::StrContains(status.message(), " enum")) return status;
  return absl::InvalidArgumentError(
      absl::StrCat(status.message(), EnumChoices(*NewReflectedOptions()->GetDescriptor())));
}

}  // namespace sluice::internal
