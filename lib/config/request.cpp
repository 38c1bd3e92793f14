#include "lib/config/request.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <set>
#include <string_view>

#include "lib/config/units.h"
#include "lib/sys/clock.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::config {
namespace {

constexpr size_t kLongestName = 128;
constexpr size_t kMostSegments = 256;
constexpr size_t kMostExternPids = 4096;
constexpr size_t kMostTraceWords = 1024;
constexpr uint64_t kHighestPid = 4194304;
constexpr std::string_view kSegmentPrefix = "segment.";
constexpr std::string_view kContainerPrefix = "container.";

using Text = std::string_view;

uint64_t parse_room(Text value, Text subject) {
  const uint64_t size = parse_size(value, subject);
  if (size == 0) sys::refuse("{}: the size is zero; give one such as 64M", subject);
  return size;
}

void parse_limit(std::optional<uint64_t>& limit, Unit unit, Text value, Text subject) {
  if (unit == Unit::kMemory) limit = parse_memory_limit(value, subject);
  if (unit == Unit::kBytes) limit = parse_size(value, subject);
  if (unit == Unit::kNonzeroBytes) limit = parse_room(value, subject);
  if (unit == Unit::kCount) limit = parse_count(value, subject, kHighestPid);
}

void parse_limit(std::optional<double>& limit, Unit unit, Text value, Text subject) {
  limit = unit == Unit::kCpus ? parse_cpus(value, subject) : sys::seconds(parse_duration(value, subject));
  if (limit == 0) sys::refuse("{}: the time is zero; leave the limit out to have none", subject);
}

// `value` ends in a percent sign, blanks aside.
double parse_memory_share(Text value, Text subject) {
  const double percent = sys::to_number<double>(value.substr(0, value.rfind('%'))).value_or(0);
  if (percent >= 1 && percent <= 100) return percent;
  sys::refuse("{}: {} is no share of the memory; give one from 1% to 100%", subject, sys::quote(value));
}

// Returns whether the key is a limit's.
bool parse_limit(Request& request, Text key, Text value) {
  if (key == "job.memory" && sys::trim(value).ends_with('%')) {
    request.memory_share = parse_memory_share(value, key);
    return true;
  }
  bool is_limit = false;
  for_each_limit([&](const auto& limit) {
    const bool is_step = limit.step_help != nullptr && key.starts_with("step.");
    const bool is_task = limit.is_for_tasks_too() && key.starts_with("task.");
    if ((!is_step && !is_task && !key.starts_with("job.")) || key.substr(key.find('.') + 1) != limit.key)
      return;
    Limits& limits = is_step ? request.step_limits : is_task ? request.task_limits : request.job_limits;
    parse_limit(limits.*limit.member, limit.unit, value, key);
    is_limit = true;
  });
  return is_limit;
}

std::string parse_step_name(Text value, Text subject) {
  std::string name = parse_name(value, subject);
  if (name == "extern")
    sys::refuse("{}: \"extern\" is reserved for adopted processes; choose another name", subject);
  return name;
}

// The value of an enum whose JSON form is its spelling here.
template <typename Enum>
Enum parse_choice(Text value, Text subject, Text choices) {
  std::string word = sys::lower(sys::trim(value));
  std::ranges::replace(word, '_', '-');
  const auto choice = Json(word).get<Enum>();
  if (Json(choice) != word) sys::refuse("{}: {} is not known; use {}", subject, sys::quote(value), choices);
  return choice;
}

bool parse_shared(Text value, Text subject) {
  if (sys::lower(sys::trim(value)) != "shared")
    sys::refuse("{}: {} is not known; use shared, or leave it out", subject, sys::quote(value));
  return true;
}

bool parse_switch(Text value, Text subject) {
  const std::string word = sys::lower(sys::trim(value));
  if (!sys::is_among(word, "true yes on 1 false no off 0"))
    sys::refuse("{}: {} is not known; use true or false", subject, sys::quote(value));
  return sys::is_among(word, "true yes on 1");
}

std::vector<pid_t> parse_pids(Text value, Text subject) {
  const auto words = split_list(value);
  if (words.size() > kMostExternPids) sys::refuse("{}: give at most {} pids", subject, kMostExternPids);
  std::vector<pid_t> pids;
  pids.reserve(words.size());
  for (const Text word : words) pids.push_back(static_cast<pid_t>(parse_count(word, subject, kHighestPid)));
  return pids;
}

std::vector<std::string> parse_process_names(Text value, Text subject) {
  constexpr size_t kMostNames = 64;
  const auto words = split_list(value);
  if (words.empty() || words.size() > kMostNames)
    sys::refuse("{}: give 1 to {} names, as ps shows them", subject, kMostNames);
  std::set<std::string> names;
  for (const Text word : words) names.insert(parse_name(sys::base_name(word), subject));
  return {names.begin(), names.end()};
}

struct Key {
  Text name;
  void (*parse)(Request& request, Text value, Text subject);
};

constexpr auto kKeys = std::to_array<Key>({
    {"job", [](Request& r, Text v, Text s) { r.job = parse_name(v, s); }},
    {"step", [](Request& r, Text v, Text s) { r.step = parse_step_name(v, s); }},
    {"rank", [](Request& r, Text v, Text s) { r.rank = parse_name(v, s); }},
    {"job.on-oom", [](Request& r, Text v,
                      Text s) { r.on_oom = parse_choice<OnOom>(v, s, "continue, kill-step or kill-job"); }},
    {"job.warn", [](Request& r, Text v, Text s) { r.job_warnings = parse_warnings(v, s); }},
    {"step.warn", [](Request& r, Text v, Text s) { r.step_warnings = parse_warnings(v, s); }},
    {"job.daemons", [](Request& r, Text v, Text s) { r.daemons = parse_process_names(v, s); }},
    {"job.fit", [](Request& r, Text v, Text s) { r.fits = parse_switch(v, s); }},
    {"job.ipc", [](Request& r, Text v, Text s) { r.shares_ipc = parse_shared(v, s); }},
    {"extern-pids", [](Request& r, Text v, Text s) { r.extern_pids = parse_pids(v, s); }},
    {"trace", [](Request& r, Text v, Text s) { r.trace.events = parse_trace_words(v, s); }},
    {"trace.flight", [](Request& r, Text v, Text s) { r.trace.flight = parse_trace_words(v, s); }},
    {"reservation", [](Request& r, Text v, Text /*subject*/) { r.reservation = v; }},
});

[[noreturn]] void refuse_unknown_key(const std::string& key) {
  if (key.starts_with(kContainerPrefix))
    sys::refuse("{}{} is for a container of a Kubernetes pod; elsewhere, give the container its own keys",
                kPrefix, sys::printable(key));
  std::vector<std::string> known = known_keys();
  for (std::string& name : known) name.insert(0, kPrefix);
  const std::string full = std::string{kPrefix} + key;
  sys::refuse("unknown annotation {}{}", sys::quote(full), sys::did_you_mean(full, known));
}

}  // namespace

std::vector<std::string> known_keys() {
  std::vector<std::string> names{fmt::format("{}NAME", kSegmentPrefix)};
  for (const Key& key : kKeys) {
    if (key.name != "reservation") names.emplace_back(key.name);
  }
  for_each_limit([&](const auto& limit) {
    names.push_back(fmt::format("job.{}", limit.key));
    if (limit.step_help != nullptr) names.push_back(fmt::format("step.{}", limit.key));
    if (limit.is_for_tasks_too()) names.push_back(fmt::format("task.{}", limit.key));
  });
  return names;
}

std::string parse_name(std::string_view text, std::string_view subject) {
  // Measured as it is stored: a stray byte becomes three, and the name is parsed again when handed on.
  std::string name = text.size() > kLongestName ? std::string{text} : sys::valid_utf8(text);
  if (name.empty() || name.size() > kLongestName) {
    sys::refuse("{}: the name is {} bytes long in UTF-8; give one of 1 to {} bytes", subject, name.size(),
                kLongestName);
  }
  return name;
}

Segment parse_segment(std::string_view name, std::string_view value) {
  const std::string subject = fmt::format("segment {}", sys::quote(name));
  if (name.find_first_of(Text{"/\0", 2}) != Text::npos || name.starts_with('.')) {
    sys::refuse("{}: a segment's name can't hold a slash or start with a dot; choose a plain file name",
                subject);
  }
  const size_t colon = value.find(':');
  const std::string backend = colon == Text::npos ? "posix" : sys::lower(sys::trim(value.substr(colon + 1)));
  if (!sys::is_among(backend, "posix hugetlb sysv auto")) {
    sys::refuse("{}: the back end {} is not known; use posix, hugetlb, sysv or auto", subject,
                sys::quote(backend));
  }
  return {.name = parse_name(name, subject),
          .size = parse_room(value.substr(0, colon), subject),
          .backend = backend};
}

std::vector<std::string> parse_trace_words(std::string_view value, std::string_view subject) {
  const auto words = split_list(value);
  if (words.size() > kMostTraceWords)
    sys::refuse("{}: give at most {} names; a wildcard can stand for many", subject, kMostTraceWords);
  for (const Text word : words) {
    const auto is_plain = [](char c) { return c > ' ' && c <= '~'; };
    if (word.size() > kLongestName || !std::ranges::all_of(word, is_plain))
      sys::refuse("{}: {} can't be an event's name; `jobhook trace list` shows them", subject,
                  sys::quote(word));
  }
  return {words.begin(), words.end()};
}

Keys own_keys(const std::map<std::string, std::string>& annotations) {
  Keys keys;
  for (const auto& [name, value] : annotations) {
    const Text typed = sys::trim(name);
    if (sys::lower(typed.substr(0, kPrefix.size())) != kPrefix) continue;
    // Letter case matters only in a segment's name.
    std::string key = sys::lower(typed.substr(kPrefix.size()));
    if (key.starts_with(kSegmentPrefix)) {
      key.replace(kSegmentPrefix.size(), Text::npos, typed.substr(kPrefix.size() + kSegmentPrefix.size()));
    }
    if (const auto [at, added] = keys.emplace(key, value); !added && at->second != value) {
      sys::refuse("the annotation {} is given twice, with different values; keep one", sys::quote(name));
    }
  }
  return keys;
}

Keys keys_for_container(Keys keys, std::string_view name) {
  Keys own;
  std::erase_if(keys, [&](const auto& entry) {
    if (!entry.first.starts_with(kContainerPrefix)) return false;
    const Text rest = Text{entry.first}.substr(kContainerPrefix.size());
    const std::string key{rest.substr(sys::contains(rest, ".") ? rest.find('.') + 1 : rest.size())};
    if (key != "rank" && key != "step" && !key.starts_with("step.") && !key.starts_with("task.")) {
      sys::refuse(
          "{}{} can't be set for one container; write container.NAME. and then step, a step's or a task's "
          "limit, or rank",
          kPrefix, sys::printable(entry.first));
    }
    parse_request({{key, entry.second}});
    if (rest.substr(0, rest.find('.')) == name) own.emplace(key, entry.second);
    return true;
  });
  own.merge(keys);
  return own;
}

Request parse_request(const Keys& keys) {
  Request request;
  for (const auto& [key, value] : keys) {
    if (key.starts_with(kSegmentPrefix)) {
      if (request.segments.size() == kMostSegments)
        sys::refuse("too many segments; give at most {}", kMostSegments);
      request.segments.push_back(parse_segment(Text{key}.substr(kSegmentPrefix.size()), value));
      continue;
    }
    if (parse_limit(request, key, value)) continue;
    const auto* known = std::ranges::find(kKeys, key, &Key::name);
    if (known == kKeys.end()) refuse_unknown_key(key);
    known->parse(request, value, key);
  }
  return request;
}

}  // namespace jobhook::config
