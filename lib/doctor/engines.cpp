#include "lib/doctor/engines.h"

#include <fmt/format.h>

#include <cerrno>
#include <cstddef>
#include <functional>
#include <utility>

#include "lib/doctor/containerd.h"
#include "lib/doctor/crio.h"
#include "lib/doctor/docker.h"
#include "lib/doctor/podman.h"
#include "lib/engine/locations.h"
#include "lib/engine/wrapper.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/user.h"

namespace jobhook::doctor {
namespace {

// A plain user's own daemon, if there is one; else the host's.
std::string file_in_use(const sys::User& user, std::string (*standard_file)(const std::string& config_home)) {
  const std::string own = standard_file(engine::config_home(user));
  return sys::exists(sys::parent_of(own)) ? own : standard_file("");
}

// A package that was removed leaves its settings, which matter only if they call jobhook.
void add_engine(Diagnosis& diagnosis, const char* name, const char* program,
                const std::function<EngineStatus()>& check) {
  const bool is_installed = engine::find_engine_program(program).has_value();
  try {
    EngineStatus status = check();
    if (is_installed || !status.is_untouched()) diagnosis.engines.push_back(std::move(status));
  } catch (const sys::Error& error) {
    // A daemon's files may be root's alone.
    const bool is_closed = error.code() == EACCES;
    if (is_closed && !is_installed) return;
    diagnosis.engines.push_back({name, Entry::kUnknown, is_closed ? error.what() : "see the findings"});
    if (!is_closed) diagnosis.add(Finding::from_message("bad-engine-file", error.what()));
  }
}

// One engine that is not set up may well be unused, or another's helper.
void note_engines_not_set_up(Diagnosis& diagnosis) {
  size_t untouched = 0;
  for (EngineStatus& status : diagnosis.engines) {
    if (!status.is_untouched()) continue;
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
             [&] { return check_docker(diagnosis, scratch, file_in_use(user, engine::docker_file)); });
  // Its default hooks directory is podman's too, so hooks there are no sign of it.
  if (const std::string file = file_in_use(user, engine::crio_file);
      sys::exists(sys::parent_of(file)) || engine::find_engine_program("crio"))
    add_engine(diagnosis, "cri-o", "crio", [&] { return check_crio(diagnosis, scratch, file); });
  add_engine(diagnosis, "containerd", "containerd", [&] {
    return check_containerd(diagnosis, scratch, file_in_use(user, engine::containerd_file));
  });
  note_engines_not_set_up(diagnosis);
}

}  // namespace jobhook::doctor
