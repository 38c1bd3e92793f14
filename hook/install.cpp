#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "hook/command.h"
#include "lib/doctor/containerd.h"
#include "lib/doctor/examine.h"
#include "lib/doctor/podman_probe.h"
#include "lib/doctor/scratch.h"
#include "lib/engine/docker.h"
#include "lib/engine/locations.h"
#include "lib/engine/podman.h"
#include "lib/engine/slurm.h"
#include "lib/engine/wrapper.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"
#include "lib/sys/user.h"

namespace jobhook::hook {
namespace {

struct InstallArguments {
  bool installs;
  std::string engine;
  std::string hooks_dir;
  std::string file;
  bool dry_run = false;
};

struct WrappedEngine {
  std::string_view name;
  std::string (*standard_file)(const std::string& config_home);
  engine::Plan (*install)(const std::string& file, const engine::Wrapper& wrapper);
  engine::Plan (*uninstall)(const std::string& file);
};

// Empty unless `file` is the usual dockerd's.
std::string unit_file_for(const std::string& file) {
  const std::string home = engine::config_home(sys::current_user());
  return file == engine::docker_file(home) ? engine::docker_unit_file(home) : "";
}

engine::Plan install_docker_with_builds(const std::string& file, const engine::Wrapper& wrapper) {
  engine::Plan plan = engine::install_docker(file, wrapper);
  engine::wrap_build_steps(plan, unit_file_for(file), wrapper);
  return plan;
}

engine::Plan uninstall_docker_with_builds(const std::string& file) {
  engine::Plan plan = engine::uninstall_docker(file);
  engine::unwrap_build_steps(plan, unit_file_for(file));
  return plan;
}

constexpr auto kWrappedEngines = std::to_array<WrappedEngine>({
    {"containerd", engine::containerd_file, engine::install_containerd, engine::uninstall_containerd},
    {"docker", engine::docker_file, install_docker_with_builds, uninstall_docker_with_builds},
    {"cri-o", engine::crio_file, engine::install_crio, engine::uninstall_crio},
});

std::string parse_engine_name(const std::string& given) {
  const std::vector<std::string> names{"podman", "containerd", "docker", "cri-o", "slurm"};
  std::string name = sys::lower(sys::trim(given));
  if (name == "crio") return "cri-o";
  if (!sys::has(names, name)) {
    sys::refuse("{} is not podman, containerd, docker, cri-o or slurm{}", sys::quote(given),
                sys::did_you_mean(name, names));
  }
  return name;
}

engine::HookCall own_hook_call(const Options& options) {
  // Settings that are refused now would otherwise fail every job's start.
  std::ignore = options.context();
  return {sys::own_executable(), options.for_hooks()};
}

bool everyone_can_run(const std::string& path) {
  struct stat status {};
  return path.empty() || (::stat(path.c_str(), &status) == 0 && (status.st_mode & S_IXOTH) != 0 &&
                          everyone_can_run(sys::parent_of(path)));
}

engine::Plan plan_hooks_dir(const InstallArguments& given, const Options& options) {
  if (given.engine == "docker") sys::refuse("Docker reads no hooks directory; leave out --hooks-dir");
  engine::Plan plan;
  if (given.installs) {
    engine::add_definitions(plan, given.hooks_dir, own_hook_call(options),
                            given.engine == "podman" ? engine::Reader::kPodman : engine::Reader::kOther);
  } else {
    engine::remove_definitions(plan, given.hooks_dir);
  }
  return plan;
}

engine::Plan plan_podman(const InstallArguments& given, const Options& options, const std::string& home) {
  auto files = engine::PodmanFiles::standard(home);
  if (!given.file.empty()) files = files.with_drop_in(given.file);
  if (!given.installs) return engine::uninstall_podman(files);
  const engine::HookCall call = own_hook_call(options);
  engine::Plan plan = engine::install_podman(
      files, call, doctor::ask_podmans(files.drop_in, !home.empty(), doctor::Scratch{}));
  if (std::getenv("CONTAINERS_CONF") != nullptr) {
    plan.notes.push_back(
        fmt::format("While CONTAINERS_CONF is set, podman reads that file alone: add {} to its hooks_dir.",
                    files.own_hooks_directory()));
  }
  if (home.empty() && !everyone_can_run(call.program)) {
    plan.notes.push_back(
        fmt::format("Other users can't run {}, so their podman will fail: install jobhook under /usr/local "
                    "and run that one.",
                    call.program));
  }
  return plan;
}

engine::Plan plan_slurm(const InstallArguments& given, const Options& options) {
  if (!given.hooks_dir.empty()) sys::refuse("Slurm reads no hooks directory; leave out --hooks-dir");
  if (!options.for_hooks().empty())
    sys::refuse("Slurm can't pass --config or --records on; put the settings in /etc/jobhook/config.json");
  if (!sys::current_user().is_root() && !given.dry_run) sys::refuse("only root can set Slurm up; use sudo");
  const std::string file = given.file.empty() ? engine::slurm_plugins_file() : given.file;
  return given.installs
             ? engine::install_slurm(file, own_hook_call(options).program, engine::slurmd_version())
             : engine::uninstall_slurm(file);
}

// Sets `given.file` for the engines that have one file to change.
engine::Plan plan_setup(InstallArguments& given, const Options& options) {
  if (given.engine == "slurm") return plan_slurm(given, options);
  if (!given.hooks_dir.empty()) return plan_hooks_dir(given, options);
  const std::string home = engine::config_home(sys::current_user());
  if (given.engine == "podman") return plan_podman(given, options, home);
  const WrappedEngine& wrapped = *std::ranges::find(kWrappedEngines, given.engine, &WrappedEngine::name);
  if (given.file.empty()) given.file = wrapped.standard_file(home);
  if (!given.installs) return wrapped.uninstall(given.file);
  if (!options.for_hooks().empty()) {
    sys::refuse(
        "{} can't pass --config or --records to jobhook-runtime; put the settings in "
        "/etc/jobhook/config.json",
        given.engine);
  }
  const auto wrapper = engine::Wrapper::beside(sys::own_executable(), options.context().settings.runtime);
  return wrapped.install(given.file, wrapper);
}

void print_plan(const engine::Plan& plan, const InstallArguments& given) {
  if (plan.changes.empty()) {
    fmt::print("Nothing to change: jobhook is {} installed for {}.\n", given.installs ? "already" : "not",
               given.engine);
  } else {
    for (const engine::Change& change : plan.changes) fmt::print("{}", engine::describe(change));
    for (const std::string& note : plan.notes) fmt::print("{}\n", sys::printable(note));
  }
  for (const std::string& warning : plan.warnings) fmt::print("{}\n", sys::printable(warning));
  if (given.dry_run && !plan.changes.empty()) fmt::print("This was a dry run: nothing was changed.\n");
}

int set_up_engine(InstallArguments given, const Options& options) {
  given.engine = parse_engine_name(given.engine);
  if (!options.user.empty()) doctor::adopt_users_environment();
  engine::Plan plan = plan_setup(given, options);
  const bool is_confirmable = given.installs && given.engine == "containerd" && given.hooks_dir.empty();
  if (given.dry_run) {
    if (is_confirmable)
      plan.notes.emplace_back("Only a real install asks containerd whether this takes effect.");
  } else if (is_confirmable) {
    doctor::carry_out_confirmed(plan, given.file, doctor::Scratch{});
  } else {
    engine::carry_out(plan);
  }
  print_plan(plan, given);
  return kSuccess;
}

Handler declare_setup(CLI::App& arguments, bool installs) {
  const auto given = std::make_shared<InstallArguments>(InstallArguments{.installs = installs});
  const auto full_path = [](const std::string& path) {
    if (path.empty()) throw CLI::ValidationError{"the path is empty"};
    const std::filesystem::path full = std::filesystem::absolute(path).lexically_normal();
    return (full.has_filename() ? full : full.parent_path()).string();
  };
  arguments.add_option("ENGINE", given->engine, "podman, containerd, docker, cri-o or slurm")->required();
  CLI::Option* file =
      arguments.add_option("--file", given->file, "Change this file, not the engine's usual one")
          ->type_name("FILE")
          ->transform(full_path);
  arguments.add_option("--hooks-dir", given->hooks_dir, "Touch only the hook definitions, in this directory")
      ->type_name("DIR")
      ->transform(full_path)
      ->excludes(file);
  arguments.add_flag("--dry-run", given->dry_run, "Show the change without making it");
  return [given](const Options& options) { return set_up_engine(*given, options); };
}

const Command kInstall{Topic::kSetUp, "install", "Make an engine, or Slurm, call jobhook",
                       [](CLI::App& arguments) { return declare_setup(arguments, true); }};
const Command kUninstall{Topic::kSetUp, "uninstall", "Undo `install`",
                         [](CLI::App& arguments) { return declare_setup(arguments, false); }};

}  // namespace
}  // namespace jobhook::hook
