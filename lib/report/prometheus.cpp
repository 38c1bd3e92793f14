#include "lib/report/prometheus.h"

#include <fmt/format.h>

#include "lib/sys/text.h"

namespace jobhook::report {
namespace {

std::string label_value(std::string_view text) {
  std::string value;
  for (const char c : sys::valid_utf8(text)) {
    if (c == '\\' || c == '"' || c == '\n') value += '\\';
    value += c == '\n' ? 'n' : c;
  }
  return value;
}

std::optional<double> epoch_seconds(const std::optional<std::string>& text) {
  const auto time = sys::parse_time(text.value_or(""));
  return time ? std::optional{sys::seconds(time->time_since_epoch())} : std::nullopt;
}

}  // namespace

void Metrics::add(const RunFigures& run) {
  // Prometheus itself sets the label "job".
  const std::string labels = fmt::format(R"(job_name="{}",uid="{}")", label_value(run.job), run.uid);
  // All are gauges, since each run starts again from nothing. A figure that is not known has no sample.
  const auto gauge = [&](std::string_view name, std::string_view help, std::optional<double> value,
                         std::string_view more_labels = "") {
    if (!value) return;
    std::string& family = families_[std::string{name}];
    if (family.empty())
      family = fmt::format("# HELP jobhook_job_{0} {1}\n# TYPE jobhook_job_{0} gauge\n", name, help);
    family += fmt::format("jobhook_job_{}{{{}{}}} {}\n", name, labels, more_labels, *value);
  };
  const record::Usage& usage = run.usage;
  const record::MemoryUsage& memory = usage.memory;
  std::string whose;
  for (const Label& label : kLabels) {
    if (const auto& value = run.labels.*label.member)
      whose += fmt::format(R"(,{}="{}")", label.key, label_value(*value));
  }
  gauge("info", "Whose the run is.", 1, whose);
  gauge("running", "Whether the job is running.", run.ended_at ? 0 : 1);
  if (run.outcome) {
    gauge("outcome", "How the run ended.", 1, fmt::format(R"(,outcome="{}")", label_value(*run.outcome)));
  }
  gauge("start_time_seconds", "When the run started, since the epoch.", epoch_seconds(run.started_at));
  gauge("end_time_seconds", "When the run ended, since the epoch.", epoch_seconds(run.ended_at));
  gauge("tasks", "Tasks started.", run.tasks);
  gauge("oom_kills", "Processes killed for lack of memory.", run.oom_kills);
  gauge("leftovers", "Processes that outlived their task.", run.leftovers);
  gauge("memory_limit_bytes", "The job's memory limit.", run.limit);
  gauge("memory_peak_bytes", "The most memory held.", memory.peak);
  gauge("memory_peak_without_cache_bytes", "The most memory held, page cache aside.",
        memory.peak_without_cache);
  gauge("memory_limit_hits", "Times the job's memory limit was reached.", memory.limit_hits);
  gauge("memory_byte_seconds", "Resident bytes summed over wall time.", memory.byte_seconds);
  gauge("memory_stall_seconds", "Time in which a process waited for memory.", usage.pressure.memory_seconds);
  gauge("cpu_seconds", "CPU time used.", usage.cpu.user_seconds, R"(,mode="user")");
  gauge("cpu_seconds", "CPU time used.", usage.cpu.system_seconds, R"(,mode="system")");
  gauge("read_bytes", "Bytes read from any file, pipe or socket.", usage.io.read_chars);
  gauge("written_bytes", "Bytes written to any file, pipe or socket.", usage.io.written_chars);
}

std::string Metrics::text() const {
  std::string all;
  for (const auto& [name, family] : families_) all += family;
  return all;
}

}  // namespace jobhook::report
