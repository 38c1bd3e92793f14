#include "lib/job/store/format.h"

#include <cmath>
#include <string>
#include <variant>

namespace jobhook::job {
namespace {

void fields(const auto& field, RunState& run) {
  JOBHOOK_FIELDS(run, job, id, boot_id, record, syslog, daemons, user_memory, allocation, allocated_cpus,
                 grace, tree, why_no_tree, has_ipc_namespace, segments, unrecorded_segments, trace, next_step,
                 is_ending, kill_time)
  field("records_commands", run.command_detail);
  field("area", run.shm_dir);
}

void fields(const auto& field, StepState& step) { JOBHOOK_FIELDS(step, name, next_task, is_stopped) }

void level_fields(const auto& field, LevelState& level) {
  JOBHOOK_FIELDS(level, caps, flags, memory, deadline, owner, launcher, is_recorded, warnings, sent_warnings,
                 earlier_hits, earlier_swap_hits)
  field("options", level.requested);
}

// The state has a time limit in milliseconds.
template <typename Level>
void write_level(Json& json, Level level) {
  fields(sys::JsonWriter{json}, level);
  level_fields(sys::JsonWriter{json}, level);
  if (const auto& time = level.requested.time_seconds) json["options"]["time"] = std::llround(*time * 1000);
}

void read_level(const Json& json, auto& level) {
  fields(sys::JsonReader{json}, level);
  level_fields(sys::JsonReader{json}, level);
  if (const Json time = json.at("options").value("time", Json{}); time.is_number())
    level.requested.time_seconds = time.get<double>() / 1000;
}

// A task is one flat object, whatever its role.
void fields(const auto& field, Placement& placement) {
  JOBHOOK_FIELDS(placement, is_moved, machine_kills)
  field("placement", placement.kind);
  field("leaf", placement.origin);
  field("leaf_inode", placement.origin_inode);
  field("owns_leaf", placement.owns_origin);
  field("marks", placement.selector);
  field("surroundings", placement.parent_cgroup);
  field("kills_around", placement.parent_kills);
}

void fields(const auto& field, Reservation& reservation) {
  JOBHOOK_FIELDS(reservation, secret, rank, launch, is_inherited, extern_pids, trace, gid)
  field("asker", reservation.caller);
  field("has_area", reservation.has_shm_dir);
}

void fields(const auto& field, Container& container) {
  JOBHOOK_FIELDS(container, init, launch, signalled, adoptees, bundle, exit_file, gid, has_ipc_namespace,
                 stop_signal, memory_limit)
  fields(field, container.placement);
  field("container", container.id);
  field("has_own_pids", container.has_pid_namespace);
  field("has_area", container.has_shm_dir);
}

void fields(const auto& field, HostCommand& command) {
  JOBHOOK_FIELDS(command, init, launch, signalled, adoptees, ends_job, is_nested, engine_service, carried)
  fields(field, command.placement);
  field("command", command.program);
  field("asker", command.caller);
  field("parent", command.reaper);
}

void fields(const auto& field, Hold& hold) { JOBHOOK_FIELDS(hold, sandbox) }
void fields(const auto& field, ExternStep& adopted) {
  JOBHOOK_FIELDS(adopted, carried)
  fields(field, adopted.placement);
}

void fields(const auto& field, Task& task) {
  JOBHOOK_FIELDS(task, id, step, number, since, stop)
  field("cgroup", task.level);
  std::visit([&](auto& role) { fields(field, role); }, task.role);
}

}  // namespace

void to_json(Json& json, const RunState& run) {
  write_level(json, run);
  json["format"] = kStateFormat;
  json["options"].update({{"on_oom", run.on_oom}, {"shares_ipc", run.shares_ipc}});
}

void from_json(const Json& json, RunState& run) {
  read_level(json, run);
  const sys::JsonReader field{json.at("options")};
  JOBHOOK_FIELDS(run, on_oom, shares_ipc)
}

void to_json(Json& json, const StepState& step) { write_level(json, step); }
void from_json(const Json& json, StepState& step) { read_level(json, step); }

void to_json(Json& json, const Task& task) {
  fields(sys::JsonWriter{json}, const_cast<Task&>(task));  // The writer changes nothing.
  const auto* reservation = task.as<Reservation>();
  if (task.is<Hold>() || task.is<ExternStep>()) {
    json["kind"] = task.is<Hold>() ? kHoldId : kExternId;
  } else {
    json["kind"] = task.is<Container>() || (reservation != nullptr && reservation->is_container) ? "container"
                                                                                                 : "command";
  }
}

void from_json(const Json& json, Task& task) {
  const std::string kind = json.at("kind");
  if (kind == "container") task.role = Container{};
  if (kind == "command") task.role = HostCommand{};
  if (kind == kHoldId) task.role = Hold{};
  if (kind == kExternId) task.role = ExternStep{};
  if (!json.value("secret", "").empty()) task.role = Reservation{.is_container = kind == "container"};
  fields(sys::JsonReader{json}, task);
}

}  // namespace jobhook::job
