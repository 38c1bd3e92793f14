#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/config/request.h"
#include "lib/sys/error.h"
#include "lib/sys/user.h"

namespace jobhook::config {

struct GidRange {
  gid_t first;
  gid_t last;
};

// How much of a command line is recorded. The strictest comes first.
enum class CommandDetail { kNames, kSafe, kWhole };
NLOHMANN_JSON_SERIALIZE_ENUM(CommandDetail, {{CommandDetail::kNames, false},
                                             {CommandDetail::kSafe, "safe"},
                                             {CommandDetail::kWhole, true}})

// A member is empty where no file sets it.
struct Settings {
  std::optional<std::vector<std::string>> allow;
  std::vector<std::string> detect;
  Keys defaults;
  Keys limits;
  std::optional<uint64_t> user_memory;
  std::string cgroup_parent;
  bool require_kernel_limits = false;
  std::optional<GidRange> gid_range;
  std::optional<std::chrono::milliseconds> grace;
  std::string records;
  std::optional<std::chrono::milliseconds> retention;
  std::string runtime;
  bool may_name_runtime = false;  // In a part of a file that was left out for a mistake.
  std::optional<CommandDetail> record_commands;
  bool syslog = false;
  std::optional<bool> slurm_report;
  bool watches_slurm = false;  // No setting: `jobhook install slurm` has been run on this host.
  std::string trace_backend;
  std::optional<uint64_t> trace_size;

  [[nodiscard]] std::vector<std::string> permissions() const;
  [[nodiscard]] bool allows(std::string_view permission) const;
  [[nodiscard]] std::string trace_backend_name() const {
    return trace_backend.empty() ? "builtin" : trace_backend;
  }
  [[nodiscard]] CommandDetail command_detail() const {
    return record_commands.value_or(CommandDetail::kSafe);
  }
  [[nodiscard]] uint64_t trace_size_cap() const { return trace_size.value_or(uint64_t{1} << 30); }
  [[nodiscard]] std::chrono::milliseconds grace_time() const {
    return grace.value_or(std::chrono::seconds{10});
  }
};

std::vector<std::string> known_settings();
// Whether text that could not be parsed may have been meant to choose the runtime.
bool mentions_runtime(std::string_view text);

// Is told of each mistake, whose key or whole file is then left out. Without one, the first is thrown.
using OnMistake = std::function<void(const sys::Error&)>;

// A mistake is named with `file` and the key.
Settings parse_settings(std::string_view text, const std::string& file, const OnMistake& on_mistake = {});

// A settings file that means the same, with the defaults written out.
Json settings_document(const Settings& settings);

// The site's settings, tightened by the user's.
Settings tighten(Settings site, const Settings& user);

// For root, `named` stands in for the site's file; for any other user, for the user's own.
Settings load_settings(const sys::User& user, const std::string& named, const OnMistake& on_mistake = {});

}  // namespace jobhook::config
