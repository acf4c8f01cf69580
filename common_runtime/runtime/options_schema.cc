#include "common_runtime/runtime/options_schema.h"

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/base/no_destructor.h"
#include "absl/log/absl_check.h"
#include "absl/memory/memory.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/string_view.h"
#include "absl/strings/strip.h"
#include "absl/types/span.h"
#include "common_runtime/runtime/options.pb.h"
#include "common_runtime/runtime/options_descriptor_set.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/descriptor.pb.h"
#include "google/protobuf/dynamic_message.h"
#include "google/protobuf/message.h"
#include "google/protobuf/struct.pb.h"
#include "google/protobuf/text_format.h"

namespace sluice::internal {
namespace {

namespace pb = ::google::protobuf;

// The fields of TensorFlow's ConfigProto but for its GPU options, up to its release 2.21.
constexpr absl::string_view kConfigFields[] = {
    "allow_soft_placement",
    "cluster_def",
    "device_count",
    "device_filters",
    "graph_options",
    "inter_op_parallelism_threads",
    "intra_op_parallelism_threads",
    "isolate_session_state",
    "log_device_placement",
    "operation_timeout_in_ms",
    "placement_period",
    "pluggable_device_options",
    "rpc_options",
    "session_inter_op_thread_pool",
    "share_cluster_devices_in_session",
    "use_per_session_threads",
};
constexpr absl::string_view kExperimentalConfigFields[] = {
    "client_handles_error_formatting",
    "collective_deterministic_sequential_execution",
    "collective_group_leader",
    "collective_nccl",
    "coordination_config",
    "coordination_service",
    "disable_eager_executor_streaming_enqueue",
    "disable_functional_ops_lowering",
    "disable_optimize_for_static_graph",
    "disable_output_partition_graphs",
    "disable_thread_spinning",
    "enable_mlir_bridge",
    "enable_mlir_graph_optimization",
    "enable_multi_host",
    "executor_type",
    "fetch_remote_devices_in_multi_client",
    "finalize_function_library_runtime",
    "finalize_resource_manager",
    "mlir_bridge_rollout",
    "online_cost_analysis",
    "optimize_for_static_graph",
    "recv_buf_max_chunk",
    "session_metadata",
    "share_cluster_devices_in_session",
    "share_session_state_in_clusterspec_propagation",
    "stream_merge_threshold",
    "target_gpu",
    "target_tpu",
    "tf2xla_dump_dir",
    "tfrt_use_ifrt",
    "use_numa_affinity",
    "use_tfrt",
    "xla_fusion_autotuner_thresh",
    "xla_prefer_single_graph_cluster",
};

void AddBlockField(absl::string_view name, absl::string_view type, pb::DescriptorProto& block) {
  pb::FieldDescriptorProto& field = *block.add_field();
  field.set_name(name);
  field.set_number(pb::FieldDescriptor::kMaxNumber - block.field_size());
  field.set_type_name(type);
}

// A block with the fields of `model`, which also takes any value for the `others`. Text format
// skips a reserved name, and in JSON a Value can hold anything.
pb::DescriptorProto Widen(const pb::DescriptorProto& model, absl::string_view name,
                          absl::Span<const absl::string_view> others, bool is_json) {
  pb::DescriptorProto block;
  block.set_name(name);
  *block.mutable_field() = model.field();
  for (const absl::string_view other : others) {
    if (is_json) {
      AddBlockField(other, ".google.protobuf.Value", block);
    } else {
      block.add_reserved_name(other);
    }
  }
  return block;
}

std::string FileTypeName(bool is_json) { return is_json ? "JsonFile" : "TextFile"; }

void AddFileType(bool is_json, pb::FileDescriptorProto& file) {
  const pb::DescriptorProto options = file.message_type(0);
  auto named = [](absl::string_view name) {
    return [=](const auto& each) { return each.name() == name; };
  };
  pb::DescriptorProto& type = *file.add_message_type();
  type = Widen(options, FileTypeName(is_json), kConfigFields, is_json);
  // A ConfigProto has a block of this name too.
  *type.add_nested_type() = Widen(*absl::c_find_if(options.nested_type(), named("Experimental")),
                                  "Experimental", kExperimentalConfigFields, is_json);
  absl::c_find_if(*type.mutable_field(), named("experimental"))->set_type_name("Experimental");
  AddBlockField(kWrapperField, options.name(), type);
}

class Schema {
 public:
  static Schema& Get() {
    static absl::NoDestructor<Schema> schema;
    return *schema;
  }

  Schema() {
    pb::FileDescriptorProto any_json;
    pb::Value::descriptor()->file()->CopyTo(&any_json);
    ABSL_CHECK(pool_.BuildFile(any_json) != nullptr);

    pb::FileDescriptorSet files;
    ABSL_CHECK(files.ParseFromString(OptionsDescriptorSet()));
    pb::FileDescriptorProto& file = *files.mutable_file(0);
    file.add_dependency(any_json.name());
    for (const bool is_json : {false, true}) AddFileType(is_json, file);
    file_ = pool_.BuildFile(file);
    ABSL_CHECK(file_ != nullptr);
  }

  // Thread-safe.
  std::unique_ptr<pb::Message> New(absl::string_view type) {
    return absl::WrapUnique(factory_.GetPrototype(file_->FindMessageTypeByName(type))->New());
  }

 private:
  pb::DescriptorPool pool_;
  pb::DynamicMessageFactory factory_;
  const pb::FileDescriptor* file_ = nullptr;
};

std::unique_ptr<pb::Message> Reflect(const OptionsProto& options) {
  std::unique_ptr<pb::Message> message = NewReflectedOptions();
  ABSL_CHECK(message->ParseFromString(options.SerializeAsString()));
  return message;
}

std::string PrintValue(const pb::Message& message, const pb::FieldDescriptor& field) {
  pb::TextFormat::Printer printer;
  printer.SetSingleLineMode(true);
  printer.SetUseShortRepeatedPrimitives(true);
  auto print = [&](int index) {
    std::string text;
    printer.PrintFieldValueToString(message, &field, index, &text);
    return field.message_type() != nullptr ? absl::StrCat("{ ", text, "}") : text;
  };
  if (!field.is_repeated()) return print(-1);
  std::vector<std::string> entries(message.GetReflection()->FieldSize(message, &field));
  for (size_t i = 0; i < entries.size(); ++i) entries[i] = print(static_cast<int>(i));
  return absl::StrCat("[", absl::StrJoin(entries, ", "), "]");
}

void ListSettings(const pb::Message& block, const std::string& prefix,
                  std::vector<Setting>& settings) {
  std::vector<const pb::FieldDescriptor*> fields;
  block.GetReflection()->ListFields(block, &fields);
  for (const pb::FieldDescriptor* field : fields) {
    const std::string path = absl::StrCat(prefix, field->name());
    if (field->message_type() != nullptr && !field->is_repeated()) {
      ListSettings(block.GetReflection()->GetMessage(block, field), path + ".", settings);
    } else {
      settings.push_back({path, PrintValue(block, *field), !field->options().deprecated()});
    }
  }
}

void SetDefaults(pb::Message& block) {
  for (int i = 0; i < block.GetDescriptor()->field_count(); ++i) {
    const pb::FieldDescriptor* field = block.GetDescriptor()->field(i);
    if (field->is_repeated() || field->options().deprecated()) continue;
    if (field->message_type() != nullptr) {
      SetDefaults(*block.GetReflection()->MutableMessage(&block, field));
    } else {
      ABSL_CHECK(
          pb::TextFormat::ParseFieldValueFromString(PrintValue(block, *field), field, &block));
    }
  }
}

}  // namespace

std::unique_ptr<pb::Message> NewReflectedOptions() { return Schema::Get().New("OptionsProto"); }

std::unique_ptr<pb::Message> NewOptionsFile(bool is_json) {
  return Schema::Get().New(FileTypeName(is_json));
}

bool IsOnlyTensorFlows(absl::string_view path) {
  return absl::ConsumePrefix(&path, "experimental.")
             ? absl::c_linear_search(kExperimentalConfigFields, path)
             : absl::c_linear_search(kConfigFields, path);
}

std::vector<Setting> SettingsOf(const OptionsProto& options) {
  std::vector<Setting> settings;
  ListSettings(*Reflect(options), "", settings);
  return settings;
}

void ClearSetting(absl::string_view path, OptionsProto& options) {
  const std::unique_ptr<pb::Message> message = Reflect(options);
  pb::Message* block = message.get();
  const pb::FieldDescriptor* field = nullptr;
  for (const absl::string_view name : absl::StrSplit(path, '.')) {
    if (field != nullptr) block = block->GetReflection()->MutableMessage(block, field);
    field = block->GetDescriptor()->FindFieldByName(name);
  }
  block->GetReflection()->ClearField(block, field);
  ABSL_CHECK(options.ParseFromString(message->SerializeAsString()));
}

OptionsProto DeclaredDefaults() {
  const std::unique_ptr<pb::Message> message = NewReflectedOptions();
  SetDefaults(*message);
  OptionsProto defaults;
  ABSL_CHECK(defaults.ParseFromString(message->SerializeAsString()));
  return defaults;
}

bool HasUnknownFields(const OptionsProto& options) {
  const std::unique_ptr<pb::Message> message = Reflect(options);
  message->DiscardUnknownFields();
  return message->ByteSizeLong() != options.ByteSizeLong();
}

}  // namespace sluice::internal
