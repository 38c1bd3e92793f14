#include "lib/doctor/hooks.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/doctor/settings.h"
#include "lib/engine/definitions.h"
#include "lib/job/cgroups/levels.h"
#include "lib/job/model/placement.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::doctor {
namespace {

std::string reinstall_remedy(const std::string& name, const engine::Definition& definition) {
  std::string command =
      fmt::format("jobhook install {} --hooks-dir {}", name, sys::parent_of(definition.file));
  for (const std::string& word : definition.call.options) command += " " + word;
  return fmt::format("run `{}`{}", command,
                     ::access(sys::parent_of(definition.file).c_str(), W_OK) == 0 ? "" : " as root");
}

HookOptions options_of(const engine::HookCall& call) {
  return {sys::option_value(call.options, "--config"), sys::option_value(call.options, "--records")};
}

std::string hooks_alone_detail(const Diagnosis& diagnosis) {
  const job::Host host = job::inspect_host(diagnosis.context);
  const auto tree = diagnosis.kernel_limits_memory() ? std::optional{job::default_tree(host)} : std::nullopt;
  const job::ContainerFacts usual{.has_pid_namespace = true};
  if (job::plan_placement(host, usual, tree).is<job::Moved>()) {
    return "containers are moved into their job, so the engine's memory figures go stale, and job.pids and "
           "job.cpus do not hold";
  }
  return "containers stay outside their job's cgroup, so its memory is sampled, and job.pids and job.cpus do "
         "not hold";
}

}  // namespace

std::optional<std::string> why_not_runnable(const std::string& path) {
  if (::access(path.c_str(), X_OK) == 0) return std::nullopt;
  return errno == ENOENT ? "is not there" : fmt::format("this user can't run ({})", std::strerror(errno));
}

EngineStatus check_hooks(Diagnosis& diagnosis, const std::string& name,
                         const std::vector<std::string>& directories) {
  const std::vector<engine::Definition> definitions = engine::find_definitions(directories);
  if (definitions.empty()) return {name, Entry::kNone};
  bool is_broken = false;
  for (const engine::Definition& definition : definitions) {
    if (const auto why = why_not_runnable(definition.call.program)) {
      is_broken = true;
      diagnosis.add({"program-moved",
                     fmt::format("{}'s hooks in {} call {}, which {}", name, sys::parent_of(definition.file),
                                 definition.call.program, *why),
                     reinstall_remedy(name, definition)});
    }
    const auto [config, records] = options_of(definition.call);
    if (!config.empty() || !records.empty()) check_settings(diagnosis, config, records);
  }

  const auto has = [&](std::string_view command) {
    return std::ranges::count(definitions, command, &engine::Definition::command) > 0;
  };
  for (const char* command : {"prestart", "poststop"}) {
    if (has(command)) continue;
    is_broken = true;
    diagnosis.add({"hook-missing", fmt::format("{} has some of jobhook's hooks, but not {}", name, command),
                   reinstall_remedy(name, definitions.front())});
  }
  if (is_broken) return {name, Entry::kNone, "its hooks are broken"};
  // The first hook to be called begins the job, and so decides where its record goes.
  const engine::HookCall& first = std::ranges::find(definitions, has("precreate") ? "precreate" : "prestart",
                                                    &engine::Definition::command)
                                      ->call;
  const HookOptions options = options_of(first);
  if (!has("precreate")) return {name, Entry::kHooks, hooks_alone_detail(diagnosis), options};
  return {name, Entry::kFilter, "by the hooks in " + sys::parent_of(definitions.front().file), options};
}

}  // namespace jobhook::doctor
