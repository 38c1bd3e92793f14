#include "lib/doctor/engines.h"

#include "lib/doctor/hooks.h"
#include "lib/doctor/podman.h"
#include "lib/engine/locations.h"
#include "lib/engine/wrapper.h"
#include "lib/report/words.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::doctor {
namespace {

// A plain user's own daemon, if there is one; else the host's.
std::string file_in_use(const sys::User& user, std::string (*standard_file)(const std::string& config_home)) {
  const std::string own = standard_file(engine::config_home(user, true));
  return sys::exists(sys::parent_of(own)) ? own : standard_file("");
}

std::string install_remedy(const std::string& name, const std::string& file) {
  return fmt::format("run `jobhook install {}`{}, and restart {}", name,
                     ::access(file.c_str(), W_OK) == 0 ? "" : " as root", name);
}

// `program` is what the engine starts its containers with, by `file`.
Engine check_wrapper(Diagnosis& diagnosis, const std::string& name, const std::string& file,
                     const std::string& program) {
  if (!engine::Wrapper::is_named_by(program)) return {name, "none"};
  if (const auto why = why_not_runnable(engine::find_engine_program(program).value_or(program))) {
    diagnosis.add(
        {"program-moved",
         fmt::format("no container can start: by {}, {} runs {}, which {}", file, name, program, *why),
         install_remedy(name, file)});
    return {name, "none", "its runtime is broken"};
  }
  try {
    return {name, "wrapper",
            fmt::format("{} runs {}", program, engine::find_runtime(diagnosis.context.settings.runtime))};
  } catch (const sys::Refusal& refusal) {
    diagnosis.add(
        Finding::from_message("runtime-missing", fmt::format("jobhook-runtime {}", refusal.what())));
    return {name, "none", "its runtime is broken"};
  }
}

Engine check_containerd(Diagnosis& diagnosis, const Scratch& scratch, const std::string& file) {
  std::string in_force = file;
  // Only containerd knows what the files in `imports` make of it.
  if (const auto program = engine::find_engine_program("containerd");
      program && sys::contains(engine::read_engine_file(file).value_or(""), "imports")) {
    const Output dump = scratch.run({*program, "--config", file, "config", "dump"});
    if (dump.succeeded) in_force = scratch.write("containerd.toml", dump.text);
  }
  // One of version 1, such as Docker ships, is no mistake until it is meant to call jobhook.
  if (!sys::contains(engine::read_engine_file(in_force).value_or(""), "jobhook-runtime"))
    return {"containerd", "none"};
  const std::string runtime = engine::containerd_runtime(in_force);
  if (engine::Wrapper::is_named_by(runtime) && !engine::containerd_passes_pod_annotations(in_force)) {
    diagnosis.add(
        {"no-pod-annotations",
         fmt::format(
             "no pod can name its job: by {}, the default runtime's pod_annotations lack \"io.jobhook.*\"",
             file),
         install_remedy("containerd", file)});
  }
  return check_wrapper(diagnosis, "containerd", file, runtime);
}

Engine check_docker(Diagnosis& diagnosis, const std::string& file) {
  return check_wrapper(diagnosis, "docker", file, engine::docker_runtime(file));
}

Engine check_crio(Diagnosis& diagnosis, const std::string& file) {
  const std::string runtime = engine::crio_runtime(file);
  if (engine::Wrapper::is_named_by(runtime)) return check_wrapper(diagnosis, "cri-o", file, runtime);
  const auto directories = engine::crio_hook_directories(file);
  Engine status = check_hooks(diagnosis, "cri-o", directories);
  if (status.entry != "filter") return status;
  sys::refuse(
      "CRI-O fails every container over jobhook's precreate hook, which only podman knows; remove it from {}",
      report::listed(directories));
}

// A package that was removed leaves its settings, which matter only if they call jobhook.
void add_engine(Diagnosis& diagnosis, const char* name, const char* program,
                const std::function<Engine()>& check) {
  const bool is_installed = engine::find_engine_program(program).has_value();
  try {
    Engine status = check();
    if (is_installed || status.entry != "none" || !status.detail.empty())
      diagnosis.engines.push_back(std::move(status));
  } catch (const sys::Error& error) {
    // A daemon's files may be root's alone.
    const bool is_closed = error.code() == EACCES;
    if (is_closed && !is_installed) return;
    diagnosis.engines.push_back({name, "unknown", is_closed ? error.what() : "see the findings"});
    if (!is_closed) diagnosis.add(Finding::from_message("bad-engine-file", error.what()));
  }
}

// One engine that is not set up may well be unused, or another's helper.
void note_engines_not_set_up(Diagnosis& diagnosis) {
  size_t untouched = 0;
  for (Engine& status : diagnosis.engines) {
    if (status.entry != "none" || !status.detail.empty()) continue;
    status.detail = fmt::format("`jobhook install {}` sets it up", status.name);
    ++untouched;
  }
  if (untouched == 0 || untouched < diagnosis.engines.size()) return;
  diagnosis.add({"not-set-up", "no engine calls jobhook, so containers get no job",
                 fmt::format("run `jobhook install {}`", diagnosis.engines.front().name)});
}

}  // namespace

void check_engines(Diagnosis& diagnosis, const Scratch& scratch,
                   const std::vector<std::string>& podman_directories) {
  if (const auto podman = engine::find_engine_program("podman"))
    add_engine(diagnosis, "podman", "podman",
               [&] { return check_podman(diagnosis, scratch, *podman, podman_directories); });
  const sys::User& user = diagnosis.context.user;
  add_engine(diagnosis, "docker", "dockerd",
             [&] { return check_docker(diagnosis, file_in_use(user, engine::docker_file)); });
  // Its default hooks directory is podman's too, so hooks there are no sign of it.
  if (const std::string file = file_in_use(user, engine::crio_file);
      sys::exists(sys::parent_of(file)) || engine::find_engine_program("crio"))
    add_engine(diagnosis, "cri-o", "crio", [&] { return check_crio(diagnosis, file); });
  add_engine(diagnosis, "containerd", "containerd", [&] {
    return check_containerd(diagnosis, scratch, file_in_use(user, engine::containerd_file));
  });
  note_engines_not_set_up(diagnosis);
}

}  // namespace jobhook::doctor
