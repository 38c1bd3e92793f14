#include "hook/runtime.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>
#include <optional>
#include <string>

#include "hook/command.h"
#include "lib/engine/wrapper.h"
#include "lib/job/start/container.h"
#include "lib/job/start/filter.h"
#include "lib/job/watch/recovery.h"
#include "lib/oci/invocation.h"
#include "lib/record/log.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::hook {
namespace {

void filter_bundle(const job::ContextSource& source, const oci::Invocation& call) {
  const std::string bundle = std::filesystem::absolute(call.bundle);
  const std::string file = bundle + "/config.json";
  const std::string original = job::original_config(bundle);
  if (!call.config.empty() && call.config != "config.json") {
    if (!sys::contains(sys::read_file(call.config).value_or(""), config::kPrefix)) return;
    sys::refuse(
        "hooks read the bundle's config.json, so a container in a job can't use --config; put the file "
        "there");
  }
  auto text = sys::read_file(file, oci::kLargestDocument);
  if (!text) return;  // The runtime says so in its own way.
  // A start that failed early has left the filtered one.
  if (sys::contains(*text, config::kReservation) && job::put_back_original_config(bundle))
    text = sys::read_file(file);

  oci::Spec spec{text.value_or(""), sys::printable(file)};
  if (::access(bundle.c_str(), W_OK) != 0 && !config::own_keys(spec.annotations()).empty()) {
    sys::refuse("the bundle {} can't be written, so the container can't be put in its job; use a copy of it",
                sys::quote(bundle));
  }
  if (!job::filter_spec(source, spec,
                        {.id = call.id,
                         .caller = ::getpid(),
                         .uses_systemd = call.uses_systemd,
                         .has_cgroups = call.has_cgroups}))
    return;
  const std::string program = sys::own_executable();
  spec.add_hook("prestart", program, {"jobhook", "prestart"});
  // For a plain user, crun hides the container from prestart.
  if (::geteuid() != 0) spec.add_hook("createContainer", program, {"jobhook", "create-container"});
  spec.add_hook("poststop", program, {"jobhook", "poststop"});
  ::unlink(original.c_str());
  if (::link(file.c_str(), original.c_str()) != 0) sys::replace_file(original, *text);
  sys::replace_file(file, spec.text());
}

// A restored process brings its cgroups, mounts and groups from the checkpoint, so no filter can place it.
void refuse_restore_into_job(const job::ContextSource& source, const oci::Invocation& call) {
  const std::string file = call.config.empty() ? call.bundle + "/config.json" : call.config;
  const auto text = sys::read_file(file, oci::kLargestDocument);
  if (!text) return;
  const oci::Spec spec{*text, sys::printable(file)};
  if (const auto found = job::submission_of_container(source, spec.annotations(), call.id)) {
    sys::refuse("a container can't be restored into job {}; start it afresh, or restore it with no job",
                sys::quote(found->second.request.job.value()));
  }
}

// containerd shows the last error in the runtime's log, and not what the runtime prints.
void tell_engine(const oci::Invocation& call, const char* message) {
  const sys::Fd log{
      call.log.empty() ? -1 : ::open(call.log.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644)};
  if (!log) return;
  const Json line{{"level", "error"},
                  {"msg", fmt::format("jobhook: {}", message)},
                  {"time", sys::format_time(sys::wall_time())}};
  sys::write_all(log.get(), sys::to_text(line) + "\n", call.log);
}

}  // namespace

int wrap_runtime(int argc, char** argv) {
  const oci::Invocation call = oci::parse_invocation({argv + 1, argv + argc});
  const sys::User user = sys::current_user();
  record::open_log(job::log_directory(user), "runtime");
  try {
    // A mistake in the settings must not stop containers that have no job, nor any from being removed.
    std::optional<sys::Error> mistake;
    const auto note = [&](const sys::Error& error) { mistake = mistake.value_or(error); };
    const config::Settings settings = config::load_settings(user, "", note);
    // Another runtime knows nothing of the containers, and would say that it has removed them.
    if (settings.runtime.empty() && settings.may_name_runtime)
      sys::refuse("cannot tell which runtime to run: {}", mistake->what());
    if (mistake) record::write_log(record::Severity::kError, mistake->what());
    std::string runtime = engine::find_runtime(settings.runtime);
    const job::ContextSource source = [&] {
      return mistake ? job::Context::load("", "") : job::Context::with(settings);
    };
    if (call.makes_container()) filter_bundle(source, call);
    if (call.command == "restore" && call.id) refuse_restore_into_job(source, call);
    // Once init is dead, these kill its leftovers and remove its counters, unseen by the watcher.
    if ((call.command == "delete" || call.command == "kill") && call.id)
      record::attempt([&] { job::finish_container(user, *call.id, std::nullopt); });
    argv[0] = runtime.data();
    ::execv(runtime.c_str(), argv);
    sys::fail_errno("run {}", runtime);
  } catch (const std::exception& error) {
    record::attempt([&] { tell_engine(call, error.what()); });
    throw;
  }
}

}  // namespace jobhook::hook
