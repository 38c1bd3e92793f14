#include "hook/request_flags.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "lib/report/profile.h"
#include "lib/sys/error.h"
#include "lib/sys/text.h"

namespace jobhook::hook {
namespace {

const char* type_name(Unit unit) {
  if (unit == Unit::kSeconds) return "TIME";
  return unit == Unit::kCount || unit == Unit::kCpus ? "COUNT" : "SIZE";
}

}  // namespace

void RequestFlags::declare(CLI::App& arguments, const std::string& key, const char* type,
                           const char* description, std::string flag) {
  if (flag.empty()) flag = "--" + key;
  std::ranges::replace(flag, '.', '-');
  // The last to be declared is the shortest.
  flags_[key] = flag;
  const auto set = [this, key, flag](const std::string& value) {
    flags_[key] = flag;
    if (keys_.emplace(key, value).first->second != value)
      sys::refuse("{} is given twice, with different values; keep one", key);
  };
  arguments.add_option_function<std::string>(flag, set, description)->type_name(type);
}

void RequestFlags::declare_for_job(CLI::App& arguments) {
  for_each_limit([&](const auto& limit) {
    declare(arguments, fmt::format("job.{}", limit.key), type_name(limit.unit), limit.job_help);
  });
  for_each_limit([&](const auto& limit) {
    if (!sys::has(sys::split("memory time cpus pids"), limit.key)) return;
    declare(arguments, fmt::format("job.{}", limit.key), type_name(limit.unit),
            fmt::format("Short for --job-{}", limit.key).c_str(), fmt::format("--{}", limit.key));
  });
  auto* fit = arguments.add_flag_callback(
      "--fit,--job-fit", [this] { keys_["job.fit"] = "true"; },
      "Have work wait for room in the job's memory, and not be killed for want of it");
  arguments
      .add_option("--history", history_,
                  "For --fit: a saved `report --json`, in place of the job's earlier runs")
      ->type_name("FILE")
      ->needs(fit);
  declare(arguments, "job.warn", "SIGNAL@WHEN", "Warn before a limit, as in USR1@75% or QUIT@10s");
  declare(arguments, "job.daemons", "NAMES", "Processes that are meant to stay until the job ends");
  declare(arguments, "job.on-oom", "ACTION", "continue, kill-step or kill-job");
  declare(arguments, "job.ipc", "shared", "Let the job's containers share System V IPC");
  declare(arguments, "extern-pids", "PIDS", "Running processes to add to the job");
  declare(arguments, "trace", "EVENTS", "Record these kernel events, such as process or sched:*");
  declare(arguments, "trace.flight", "EVENTS",
          "Keep the latest of these, to save at an OOM kill or a timeout");
  const auto add_segments = [this](const std::vector<std::string>& segments) {
    for (const std::string& segment : segments) {
      const size_t equals = segment.rfind('=');
      if (equals == std::string::npos)
        sys::refuse("--segment {} has no size; write NAME=SIZE", sys::quote(segment));
      if (!keys_.emplace("segment." + segment.substr(0, equals), segment.substr(equals + 1)).second) {
        sys::refuse("the segment {} is given twice; keep one", sys::quote(segment.substr(0, equals)));
      }
    }
  };
  arguments
      .add_option_function<std::vector<std::string>>("--segment", add_segments,
                                                     "A shared-memory segment; may be repeated")
      ->type_name("NAME=SIZE[:BACKEND]")
      ->allow_extra_args(false);
}

void RequestFlags::declare_for_task(CLI::App& arguments) {
  declare(arguments, "job", "JOB", "The job to join or start; by default the enclosing one, or a new one");
  declare(arguments, "step", "STEP",
          "The step; by default the enclosing one if it has a name or a limit, or a new one");
  declare(arguments, "step.warn", "SIGNAL@WHEN", "Warn before one of the step's limits");
  declare(arguments, "rank", "LABEL", "A label for the task");
  for_each_limit([&](const auto& limit) {
    if (limit.step_help != nullptr)
      declare(arguments, fmt::format("step.{}", limit.key), type_name(limit.unit), limit.step_help);
    if (limit.is_for_tasks_too())
      declare(arguments, fmt::format("task.{}", limit.key), type_name(limit.unit),
              fmt::format("The {} limit of this command, and of each container that it starts", limit.key)
                  .c_str());
  });
}

std::optional<std::string> RequestFlags::job() const {
  return keys_.contains("job") ? std::optional{sys::valid_utf8(keys_.at("job"))} : std::nullopt;
}

std::optional<record::Peaks> RequestFlags::history() const {
  if (!history_) return std::nullopt;
  if (sys::trim(*history_).empty()) sys::refuse("--history: the name is empty; name a file, or leave it out");
  auto peaks = report::load_history(*history_);
  if (!peaks)
    fmt::print(stderr, "jobhook: the history {} does not exist yet, so this is a first run.\n",
               sys::printable(*history_));
  return peaks.value_or(record::Peaks{});
}

config::Request RequestFlags::request() const {
  config::Request request = config::parse_request(keys_);
  for_each_limit([&](const auto& limit) {
    for (const auto& [level, flags] : {std::pair{"job", &request.job_flags}, {"step", &request.step_flags}}) {
      if (const auto flag = flags_.find(fmt::format("{}.{}", level, limit.key)); flag != flags_.end())
        flags->emplace(limit.key, flag->second);
    }
  });
  return request;
}

}  // namespace jobhook::hook
