#include "lib/engine/definitions.h"

#include <array>

#include "lib/sys/error.h"
#include "lib/sys/json.h"
#include "lib/sys/text.h"

namespace jobhook::engine {
namespace {

// In the order of writing, so that no container is ever started without the hooks that follow.
constexpr std::array<std::string_view, 3> kStages{"poststop", "prestart", "precreate"};
constexpr int kTimeoutSeconds = 120;

std::string definition_file(const std::string& directory, std::string_view stage) {
  return fmt::format("{}/jobhook-{}.json", directory, stage);
}

std::string definition_text(std::string_view stage, const HookCall& call) {
  std::vector<std::string> arguments{"jobhook", std::string{stage}};
  arguments.insert(arguments.end(), call.options.begin(), call.options.end());
  return fmt::format(R"({{
  "version": "1.0.0",
  "hook": {{"path": {}, "args": {}, "timeout": {}}},
  "when": {{"always": true}},
  "stages": ["{}"]
}}
)",
                     sys::to_text(call.program), sys::to_text(arguments), kTimeoutSeconds, stage);
}

HookCall parse_definition(const std::string& text, const std::string& file) {
  const Json definition = sys::parse_json(text, file);
  try {
    const Json& hook = definition.at("hook");
    auto words = hook.at("args").get<std::vector<std::string>>();
    words.erase(words.begin(), words.begin() + std::min<ptrdiff_t>(2, std::ssize(words)));
    return {hook.at("path").get<std::string>(), words};
  } catch (const Json::exception&) {
    sys::refuse("{} does not give a hook's path and args; install jobhook's hooks again", file);
  }
}

}  // namespace

void add_definitions(Plan& plan, const std::string& directory, const HookCall& call, Reader reader) {
  for (const std::string_view stage : kStages) {
    if (stage == "precreate" && reader != Reader::kPodman) continue;
    plan.put(definition_file(directory, stage), definition_text(stage, call));
  }
}

void remove_definitions(Plan& plan, const std::string& directory) {
  for (auto stage = kStages.rbegin(); stage != kStages.rend(); ++stage) {
    plan.put(definition_file(directory, *stage), std::nullopt);
  }
}

std::vector<Definition> find_definitions(const std::vector<std::string>& directories) {
  std::vector<Definition> found;
  for (const std::string_view stage : kStages) {
    for (auto directory = directories.rbegin(); directory != directories.rend(); ++directory) {
      const std::string file = definition_file(*directory, stage);
      if (const FileText text = read_engine_file(file)) {
        found.push_back({std::string{stage}, file, parse_definition(*text, file)});
        break;
      }
    }
  }
  return found;
}

}  // namespace jobhook::engine
