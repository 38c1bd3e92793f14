#include "lib/config/settings_values.h"

#include <fmt/format.h>

#include "lib/config/units.h"
#include "lib/sys/error.h"
#include "lib/sys/text.h"

namespace jobhook::config::values {
namespace {

std::optional<std::string_view> choice_named(std::string_view word,
                                             const std::vector<std::string_view>& known) {
  auto match = std::ranges::find(known, letters(word), letters);
  // "github" and "gitlab" leave no doubt.
  if (match == known.end())
    match = std::ranges::find_if(known, [&](auto name) { return name.starts_with(letters(word) + "-"); });
  return match == known.end() ? std::nullopt : std::optional{*match};
}

// Blanks separate words too, except in a name such as "Grid Engine".
std::vector<std::string_view> words_in(std::string_view text, const std::vector<std::string_view>& known) {
  std::vector<std::string_view> found;
  for (const std::string_view piece : sys::split(text, ",")) {
    const bool is_one_name = choice_named(piece, known).has_value();
    std::ranges::copy(is_one_name ? std::vector{piece} : sys::split(piece), std::back_inserter(found));
  }
  return found;
}

}  // namespace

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
    for (const std::string_view word : words_in(text, known)) {
      const auto match = choice_named(word, known);
      if (!match) {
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

CommandDetail command_detail(const Json& value, Subject subject) {
  const std::string word = value.is_boolean() ? value.dump() : letters(scalar(value, subject));
  if (word == "safe") return CommandDetail::kSafe;
  if (word != "true" && word != "false")
    sys::refuse("{}: {} is not valid; give \"safe\", true or false", subject, sys::quote(word));
  return word == "true" ? CommandDetail::kWhole : CommandDetail::kNames;
}

std::string absolute_path(const Json& value, Subject subject) {
  std::string path{sys::trim(scalar(value, subject))};
  if (!path.starts_with('/'))
    sys::refuse("{}: {} is not an absolute path; start it with /", subject, sys::quote(path));
  return path;
}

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

std::chrono::milliseconds retention(const Json& value, Subject subject) {
  const std::string text = scalar(value, subject);
  // Whoever types 30 means days, and would lose every record to 30 seconds.
  if (sys::to_number<double>(text)) sys::refuse("{}: the time has no unit; write one such as 30d", subject);
  return parse_duration(text, subject);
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

Keys limit_keys(const Json& value, Subject subject) {
  Keys keys = default_keys(value, subject);
  for (const auto& key : keys) {
    const Request request = parse_request({key});
    if (request.memory_share) sys::refuse("{}: a cap can't be a share of the memory; give a size", subject);
    if (!request.job_limits.any() && !request.step_limits.any() && !request.task_limits.any())
      sys::refuse("{}: {} is no limit; move it to `defaults`", subject, sys::quote(key.first));
  }
  return keys;
}

}  // namespace jobhook::config::values
