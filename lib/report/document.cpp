#include "lib/report/document.h"

#include "lib/report/figures.h"
#include "lib/report/waits.h"

#include <cstdint>
#include <optional>

namespace jobhook::report {
namespace {

Json figures_json(const record::Usage& usage, std::optional<uint64_t> limit) {
  Json json(usage);
  json["memory"]["limit"] = limit;
  return json;
}

Json level_json(const Level& level) {
  Json json = figures_json(level.usage, level.limits.memory);
  json["limits"] = level.limits;
  json["launcher"] = level.launcher;
  json["timed_out"] = level.timed_out;
  return json;
}

Json task_json(const TaskRecord& task) {
  const record::TaskEnd end = task.end.value_or(record::TaskEnd{});
  Json json = figures_json(task.usage, task.memory_limit());
  json.update(task.start);
  json.erase("counted_in");  // The figures here count everything once.
  json.erase("step");
  json.erase("parent");  // Its number may be another once runs are merged.
  json.erase("memory_limit");
  json.erase("wait");
  json["waited_seconds"] = task.start.wait ? task.start.wait->seconds : 0;
  json["watched"] = task.start.watched.has_value();
  if (task.start.pid == 0) json["pid"] = nullptr;
  json["host"] = task.host;
  json["started_at"] = time_json(task.started_at);
  json["ended_at"] = time_json(task.ended_at);
  json["exit_code"] = end.exit_code;
  json["stopped_by"] = end.stopped_by;
  json["lost"] = end.lost;
  json["leftovers"] = end.leftovers;
  json["leftover_count"] = task.end ? Json(end.leftover_count) : Json();
  json["leftovers_complete"] = task.end ? Json(end.leftovers_complete) : Json();
  json["unkillable"] = end.unkillable;
  json["left_in_shm"] = end.left_in_shm;
  json["processes"] = task.processes;
  json["stopped_processes"] = task.before_stop ? Json(task.before_stop->processes) : Json();
  json["idle_seconds"] = task.before_stop ? Json(task.before_stop->idle_seconds) : Json();
  return json;
}

Json step_json(const Step& step) {
  Json json = level_json(step);
  json["step"] = step.name;
  json["failed_tasks"] = step.failed_tasks();
  json["seconds"] = step.seconds();
  json["largest_task_peak"] = step.largest_task_peak();
  json["tasks"] = Json::array();
  json["processes"] = step.adopted ? Json(step.adopted->processes) : Json();
  for (const TaskRecord& task : step.tasks) json["tasks"].push_back(task_json(task));
  return json;
}

Json kill_json(const Kill& kill) {
  Json json(static_cast<const record::OomKill&>(kill));
  json["time"] = time_json(kill.time);
  json["host"] = kill.host;
  return json;
}

Json run_json(const RunRecord& run) {
  const auto outcome = run.outcome();
  Json json = level_json(run);
  json["run"] = run.id;
  json["host"] = run.host;
  json["started_at"] = time_json(run.started_at);
  json["ended_at"] = time_json(run.ended_at);
  json["last_event_at"] = time_json(run.last_event_at);
  json["state"] = run.ended_at ? "ended" : "running";
  json["outcome"] = outcome ? Json(name_of(*outcome)) : Json();
  json["oom_kills_complete"] = run.oom_kills_complete();
  json["oom_kill_count"] = run.oom_kills.size();
  json["leftover_count"] = run.leftover_count();
  return json;
}

}  // namespace

Json time_json(std::optional<sys::WallTime> time) { return time ? Json(sys::format_time(*time)) : Json(); }

Json list_item(const RunRecord& run) {
  Json json = run_json(run);
  json["format"] = record::kFormat;
  json["job"] = run.job;
  json["uid"] = run.uid;
  json["user"] = user_name(run.uid);
  json["host_count"] = run.hosts().size();
  return json;
}

Json document(const RunRecord& run) {
  Json json = list_item(run);
  json["segments"] = run.segments;
  json["adopted"] = run.adopted;
  json["allocation_peak"] = run.allocation_peak;
  json["allocated_cpus"] = run.allocated_cpus;
  json["allocated_memory"] = run.allocated_memory;
  json["unseen"] = run.unseen;
  json["fit"] = run.fits ? Json(waits_of(run)) : Json();
  json["history"] = run.history;
  if (run.is_array) {
    for (const RunRecord& member : run.parts) json["members"].push_back(list_item(member));
  }
  json["cpu_efficiency"] = run.cpu_efficiency();
  json["escaped"] = run.notes_escapes || !run.escapes.empty() ? Json(run.escapes) : Json();
  for (Json& escape : json["escaped"]) escape.erase("from");
  json["warnings"] = run.warnings;
  for (const SentWarning& warning : run.sent_warnings)
    json["warnings"].emplace_back(static_cast<const record::WarningSent&>(warning))["time"] =
        time_json(warning.time);
  for (const char* list : {"hosts", "steps", "oom_kills"}) json[list] = Json::array();
  json["trace"] = run.trace;
  for (const RunRecord& part : run.hosts()) json["hosts"].emplace_back(run_json(part))["trace"] = part.trace;
  for (const Step& step : run.steps) json["steps"].push_back(step_json(step));
  for (const Kill& kill : run.oom_kills) json["oom_kills"].push_back(kill_json(kill));
  return json;
}

}  // namespace jobhook::report
