#include "lib/config/settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>
#include <string_view>
#include <utility>

#include "lib/config/settings_text.h"
#include "lib/config/settings_values.h"
#include "lib/config/units.h"
#include "lib/sys/clock.h"
#include "lib/sys/error.h"
#include "lib/sys/text.h"

namespace jobhook::config {
namespace {

using values::letters;
using values::Subject;

constexpr std::string_view kPermissions = "join extern-pids trace";
constexpr std::string_view kDetectable =
    "slurm pbs lsf grid-engine flux htcondor github-actions gitlab-ci jenkins";

struct Setting {
  std::string_view name;
  void (*parse)(Settings& settings, const Json& value, Subject subject);
};

constexpr auto kSettings = std::to_array<Setting>({
    {"allow", [](Settings& s, const Json& v, Subject n) { s.allow = values::words(v, n, kPermissions); }},
    {"detect", [](Settings& s, const Json& v, Subject n) { s.detect = values::words(v, n, kDetectable); }},
    {"defaults", [](Settings& s, const Json& v, Subject n) { s.defaults = values::default_keys(v, n); }},
    {"limits", [](Settings& s, const Json& v, Subject n) { s.limits = values::limit_keys(v, n); }},
    {"user_memory", [](Settings& s, const Json& v,
                       Subject n) { s.user_memory = parse_memory_limit(values::scalar(v, n), n); }},
    {"cgroup_parent",
     [](Settings& s, const Json& v, Subject n) { s.cgroup_parent = values::cgroup_name(v, n); }},
    {"require_kernel_limits",
     [](Settings& s, const Json& v, Subject n) { s.require_kernel_limits = values::flag(v, n); }},
    {"gid_range", [](Settings& s, const Json& v, Subject n) { s.gid_range = values::gid_range(v, n); }},
    {"grace",
     [](Settings& s, const Json& v, Subject n) { s.grace = parse_duration(values::scalar(v, n), n); }},
    {"records", [](Settings& s, const Json& v, Subject n) { s.records = values::absolute_path(v, n); }},
    {"record_commands",
     [](Settings& s, const Json& v, Subject n) { s.record_commands = values::command_detail(v, n); }},
    {"retention", [](Settings& s, const Json& v, Subject n) { s.retention = values::retention(v, n); }},
    {"runtime", [](Settings& s, const Json& v, Subject n) { s.runtime = sys::trim(values::scalar(v, n)); }},
    {"slurm_report", [](Settings& s, const Json& v, Subject n) { s.slurm_report = values::flag(v, n); }},
    {"syslog", [](Settings& s, const Json& v, Subject n) { s.syslog = values::flag(v, n); }},
    {"trace_backend",
     [](Settings& s, const Json& v, Subject n) { s.trace_backend = values::trace_backend(v, n); }},
    {"trace_size", [](Settings& s, const Json& v, Subject n) { s.trace_size = values::trace_size(v, n); }},
});

// A parsed document has already lost all but one of a key's values.
void refuse_surplus_keys(std::string_view text, const std::string& file) {
  constexpr size_t kMostKeys = 1000;
  size_t count = 0;
  std::set<std::pair<int, std::string>> seen;
  const auto note_key = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    if (event != Json::parse_event_t::key) return true;
    if (++count > kMostKeys)
      sys::refuse("{} has more than {} keys; check that it is a settings file of jobhook's", file, kMostKeys);
    if (depth == 1) std::erase_if(seen, [](const auto& key) { return key.first > 1; });
    const auto typed = parsed.get<std::string>();
    const size_t prefix = sys::lower(typed).starts_with(kPrefix) ? kPrefix.size() : 0;
    if (!seen.emplace(depth, depth == 1 ? letters(typed) : typed.substr(prefix)).second) {
      sys::refuse("{}: {} is given twice; keep one", file, sys::quote(typed));
    }
    return true;
  };
  std::ignore = Json::parse(text, note_key);
}

void parse_setting(Settings& settings, const std::string& key, const Json& value, const std::string& file) {
  if (key == "$schema") return;
  const auto* known =
      std::ranges::find(kSettings, letters(key), [](const Setting& s) { return letters(s.name); });
  if (known == kSettings.end())
    sys::refuse("{}: unknown setting {}{}", file, sys::quote(key), sys::did_you_mean(key, known_settings()));
  if (!value.is_null()) known->parse(settings, value, fmt::format("{}: {}", file, known->name));
}

}  // namespace

std::vector<std::string> Settings::permissions() const {
  return allow.value_or(std::vector<std::string>{"join"});
}

bool Settings::allows(std::string_view permission) const { return sys::has(permissions(), permission); }

bool mentions_runtime(std::string_view text) {
  const std::string word = values::letters(text);
  return sys::contains(word, "runtime") || sys::contains(word, "crun") || sys::contains(word, "runc");
}

std::vector<std::string> known_settings() {
  std::vector<std::string> names;
  names.reserve(kSettings.size());
  for (const Setting& setting : kSettings) names.emplace_back(setting.name);
  return names;
}

Settings parse_settings(std::string_view text, const std::string& file, const OnMistake& on_mistake) {
  Settings settings;
  if (text.substr(0, 4).find('\0') != std::string_view::npos)
    sys::refuse("{} is UTF-16 or UTF-32; save it as UTF-8", file);
  const std::string strict = strict_json(text, file);
  if (sys::trim(strict).empty()) return settings;
  const Json json = sys::parse_json(strict, file);
  if (!json.is_object()) sys::refuse("{} holds a JSON {}; it must hold an object", file, json.type_name());
  refuse_surplus_keys(strict, file);
  for (const auto& [key, value] : json.items()) {
    try {
      parse_setting(settings, key, value, file);
    } catch (const sys::Refusal& refusal) {
      if (!on_mistake) throw;
      on_mistake(refusal);
      settings.may_name_runtime |=
          sys::did_you_mean(key, known_settings()) == sys::did_you_mean(key, {"runtime"}) ||
          mentions_runtime(sys::to_text(value));
    }
  }
  return settings;
}

Json settings_document(const Settings& settings) {
  const auto time_text = [](std::chrono::milliseconds time) {
    return fmt::format("{}s", sys::seconds(time));
  };
  Json document{{"allow", settings.permissions()},
                {"detect", settings.detect},
                {"defaults", settings.defaults},
                {"limits", settings.limits},
                {"require_kernel_limits", settings.require_kernel_limits},
                {"grace", time_text(settings.grace_time())},
                {"record_commands", settings.command_detail()},
                {"syslog", settings.syslog},
                {"trace_backend", settings.trace_backend_name()},
                {"trace_size", settings.trace_size_cap()}};
  if (settings.user_memory) document["user_memory"] = *settings.user_memory;
  if (!settings.cgroup_parent.empty()) document["cgroup_parent"] = settings.cgroup_parent;
  if (const auto& range = settings.gid_range)
    document["gid_range"] = fmt::format("{}-{}", range->first, range->last);
  if (!settings.records.empty()) document["records"] = settings.records;
  if (settings.retention) document["retention"] = time_text(*settings.retention);
  if (settings.slurm_report) document["slurm_report"] = *settings.slurm_report;
  if (!settings.runtime.empty()) document["runtime"] = settings.runtime;
  return document;
}

}  // namespace jobhook::config
