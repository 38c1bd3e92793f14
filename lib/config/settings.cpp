#include "lib/config/settings.h"

#include <array>
#include <set>

#include "lib/config/units.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::config {
namespace {

constexpr const char* kSiteFile = "/etc/jobhook/config.json";
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr size_t kLargestSettings = size_t{1} << 20;
constexpr std::string_view kPermissions = "join extern-pids trace";
constexpr std::string_view kDetectable =
    "slurm pbs lsf grid-engine flux htcondor github-actions gitlab-ci jenkins";

using Subject = const std::string&;

std::string scalar(const Json& value, Subject subject) {
  if (value.is_string()) {
    std::string text = value.get<std::string>();
    if (text.find('\0') != std::string::npos) sys::refuse("{}: the value holds a NUL; remove it", subject);
    return text;
  }
  if (!value.is_number()) sys::refuse("{}: found {}; give a string or a number", subject, value.type_name());
  // Some programs write every number with a point.
  const std::string number = value.dump();
  return number.substr(0, number.size() - (number.ends_with(".0") ? 2 : 0));
}

// So that "Grid Engine", "grid_engine" and "gridengine" are one word.
std::string letters(std::string_view word) {
  std::string result = sys::lower(word);
  std::erase_if(result, [](char c) { return sys::contains("-_ \t\r\n", {&c, 1}); });
  return result;
}

std::vector<std::string> words(const Json& value, Subject subject, std::string_view choices) {
  const auto known = sys::split(choices);
  std::vector<std::string> result;
  for (const Json& item : value.is_array() ? value : Json::array({value})) {
    const std::string text = scalar(item, subject);
    for (const std::string_view word : sys::split(text, ",")) {
      auto match = std::ranges::find(known, letters(word), letters);
      // "github" and "gitlab" leave no doubt.
      if (match == known.end()) {
        match = std::ranges::find_if(known, [&](auto name) { return name.starts_with(letters(word) + "-"); });
      }
      if (match == known.end()) {
        sys::refuse("{}: {} is not known{}", subject, sys::quote(word),
                    sys::did_you_mean(word, {known.begin(), known.end()}));
      }
      result.emplace_back(*match);
    }
  }
  return result;
}

bool flag(const Json& value, Subject subject) {
  if (value.is_boolean()) return value.get<bool>();
  const std::string word = letters(scalar(value, subject));
  if (word != "true" && word != "false")
    sys::refuse("{}: {} is not valid; give true or false", subject, sys::quote(word));
  return word == "true";
}

std::string absolute_path(const Json& value, Subject subject) {
  std::string path{sys::trim(scalar(value, subject))};
  if (!path.starts_with('/'))
    sys::refuse("{}: {} is not an absolute path; start it with /", subject, sys::quote(path));
  return path;
}

// A slice's name, or a path from the top of the hierarchy.
std::string cgroup_name(const Json& value, Subject subject) {
  const std::string text = scalar(value, subject);
  std::string path;
  for (const std::string_view part : sys::split(sys::trim(text), "/")) {
    if (part == ".." || part == ".")
      sys::refuse("{}: {} holds dots; give the path from the top", subject, sys::quote(text));
    path += fmt::format("/{}", part);
  }
  return path.ends_with(".slice") && !sys::contains(text, "/") ? path.substr(1) : path;
}

GidRange gid_range(const Json& value, Subject subject) {
  const std::string text = scalar(value, subject);
  const size_t dash = text.find('-');
  const auto first = sys::to_number<gid_t>(text.substr(0, dash));
  const auto last = dash == std::string::npos ? first : sys::to_number<gid_t>(text.substr(dash + 1));
  if (!first || !last || *first == 0 || *first > *last || *last == static_cast<gid_t>(-1)) {
    sys::refuse("{}: {} is not valid; give FIRST-LAST, above 0, such as \"20000-20999\"", subject,
                sys::quote(text));
  }
  return {*first, *last};
}

std::string trace_backend(const Json& value, Subject subject) {
  const auto names = words(value, subject, "builtin lttng");
  if (names.size() != 1) sys::refuse("{}: give builtin or lttng", subject);
  return names.front();
}

uint64_t trace_size(const Json& value, Subject subject) {
  const uint64_t size = parse_size(scalar(value, subject), subject);
  if (size < uint64_t{1} << 20) sys::refuse("{}: that is {} bytes; give 1M or more", subject, size);
  return size;
}

Keys default_keys(const Json& value, Subject subject) {
  if (!value.is_object()) sys::refuse("{}: give an object, such as {{\"job.memory\": \"4G\"}}", subject);
  std::map<std::string, std::string> annotations;
  for (const auto& [key, item] : value.items()) {
    if (item.is_null()) continue;
    const std::string_view prefix = sys::lower(key).starts_with(kPrefix) ? "" : kPrefix;
    annotations[std::string{prefix} + key] = scalar(item, subject + ": " + sys::printable(key));
  }
  try {
    Keys keys = own_keys(annotations);
    const Request request = parse_request(keys);
    if (request.reservation || !request.extern_pids.empty())
      sys::refuse("pids can't be a default; remove them");
    return keys;
  } catch (const sys::Refusal& refusal) {
    sys::refuse("{}: {}", subject, refusal.what());
  }
}

struct Setting {
  std::string_view name;
  void (*parse)(Settings& settings, const Json& value, Subject subject);
};

constexpr auto kSettings = std::to_array<Setting>({
    {"allow", [](Settings& s, const Json& v, Subject n) { s.allow = words(v, n, kPermissions); }},
    {"detect", [](Settings& s, const Json& v, Subject n) { s.detect = words(v, n, kDetectable); }},
    {"defaults", [](Settings& s, const Json& v, Subject n) { s.defaults = default_keys(v, n); }},
    {"user_memory", [](Settings& s, const Json& v, Subject n) { s.user_memory = parse_memory_limit(scalar(v, n), n); }},
    {"cgroup_parent", [](Settings& s, const Json& v, Subject n) { s.cgroup_parent = cgroup_name(v, n); }},
    {"require_kernel_limits", [](Settings& s, const Json& v, Subject n) { s.require_kernel_limits = flag(v, n); }},
    {"gid_range", [](Settings& s, const Json& v, Subject n) { s.gid_range = gid_range(v, n); }},
    {"grace", [](Settings& s, const Json& v, Subject n) { s.grace = parse_duration(scalar(v, n), n); }},
    {"records", [](Settings& s, const Json& v, Subject n) { s.records = absolute_path(v, n); }},
    {"retention",
     [](Settings& s, const Json& v, Subject n) {
       // Whoever types 30 means days, and would lose every record to 30 seconds.
       if (sys::to_number<double>(scalar(v, n))) sys::refuse("{}: the time has no unit; write one such as 30d", n);
       s.retention = parse_duration(scalar(v, n), n);
     }},
    {"runtime", [](Settings& s, const Json& v, Subject n) { s.runtime = sys::trim(scalar(v, n)); }},
    {"syslog", [](Settings& s, const Json& v, Subject n) { s.syslog = flag(v, n); }},
    {"trace_backend", [](Settings& s, const Json& v, Subject n) { s.trace_backend = trace_backend(v, n); }},
    {"trace_size", [](Settings& s, const Json& v, Subject n) { s.trace_size = trace_size(v, n); }},
});

template <typename T>
std::optional<T> lesser(std::optional<T> first, std::optional<T> second) {
  if (first && second) return std::min(*first, *second);
  return first ? first : second;
}

// Whether a user's default is a lower limit than the site's for the same key.
bool is_tighter(const std::string& key, const std::string& user, const std::string& site) {
  const auto limits = [&](const std::string& value) {
    const Request request = parse_request({{key, value}});
    const JobOptions& job = request.job_options;
    const StepOptions& step = request.step_options;
    return std::tuple{job.memory, job.swap,    job.time,  job.pids, job.cpus,
                      job.shm,    step.memory, step.swap, step.time};
  };
  return limits(user) < limits(site);
}

// A parsed document has already lost all but one of them.
void refuse_repeated_keys(std::string_view text, const std::string& file) {
  std::set<std::pair<int, std::string>> seen;
  const auto note_key = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    if (event != Json::parse_event_t::key) return true;
    const auto typed = parsed.get<std::string>();
    const size_t prefix = sys::lower(typed).starts_with(kPrefix) ? kPrefix.size() : 0;
    if (!seen.emplace(depth, depth == 1 ? letters(typed) : typed.substr(prefix)).second) {
      sys::refuse("{}: {} is given twice; keep one", file, sys::quote(typed));
    }
    return true;
  };
  std::ignore = Json::parse(text, note_key, true, /*ignore_comments=*/true);
}

Settings read_settings(const std::string& file, bool required) {
  const auto text = sys::read_file(file, kLargestSettings);
  if (!text && required) sys::refuse("the settings file {} does not exist; check --config", sys::quote(file));
  return text ? parse_settings(*text, file) : Settings{};
}

}  // namespace

bool Settings::allows(std::string_view permission) const {
  return allow ? sys::has(*allow, permission) : permission == "join";
}

std::vector<std::string> known_settings() {
  std::vector<std::string> names;
  names.reserve(kSettings.size());
  for (const Setting& setting : kSettings) names.emplace_back(setting.name);
  return names;
}

Settings parse_settings(std::string_view text, const std::string& file) {
  Settings settings;
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  if (sys::trim(text).empty()) return settings;
  if (text.substr(0, 4).find('\0') != std::string_view::npos)
    sys::refuse("{} is UTF-16 or UTF-32; save it as UTF-8", file);
  const Json json = sys::parse_json(text, file, /*allow_comments=*/true);
  if (!json.is_object()) sys::refuse("{} holds a JSON {}; it must hold an object", file, json.type_name());
  refuse_repeated_keys(text, file);
  for (const auto& [key, value] : json.items()) {
    if (key == "$schema") continue;
    const auto* known =
        std::ranges::find(kSettings, letters(key), [](const Setting& s) { return letters(s.name); });
    if (known == kSettings.end()) {
      sys::refuse("{}: unknown setting {}{}", file, sys::quote(key),
                  sys::did_you_mean(key, known_settings()));
    }
    if (!value.is_null()) known->parse(settings, value, fmt::format("{}: {}", file, known->name));
  }
  return settings;
}

Settings tighten(Settings site, const Settings& user) {
  if (site.allow && user.allow)
    std::erase_if(*site.allow, [&](const std::string& word) { return !user.allows(word); });
  if (!site.allow) site.allow = user.allow;
  site.detect.insert(site.detect.end(), user.detect.begin(), user.detect.end());
  for (const auto& [key, value] : user.defaults) {
    const auto [at, added] = site.defaults.emplace(key, value);
    if (!added && is_tighter(key, value, at->second)) at->second = value;
  }
  site.user_memory = lesser(site.user_memory, user.user_memory);
  site.grace = lesser(site.grace, user.grace);
  site.require_kernel_limits |= user.require_kernel_limits;
  site.syslog |= user.syslog;
  // These have no tighter direction, so the site's choice stands.
  if (!site.gid_range) site.gid_range = user.gid_range;
  if (!site.retention) site.retention = user.retention;
  for (const auto member : {&Settings::cgroup_parent, &Settings::records, &Settings::runtime}) {
    if ((site.*member).empty()) site.*member = user.*member;
  }
  return site;
}

Settings load_settings(const sys::User& user, const std::string& named) {
  const bool is_named = !named.empty();
  if (user.is_root()) return read_settings(is_named ? named : kSiteFile, is_named);
  return tighten(read_settings(kSiteFile, false),
                 read_settings(is_named ? named : user.home + "/.config/jobhook/config.json", is_named));
}

}  // namespace jobhook::config
