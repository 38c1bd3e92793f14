#include "lib/doctor/crio.h"

#include <fmt/format.h>

#include <optional>

#include "lib/doctor/hooks.h"
#include "lib/doctor/wrapper.h"
#include "lib/engine/wrapper.h"
#include "lib/report/words.h"
#include "lib/sys/error.h"

namespace jobhook::doctor {
namespace {

// Nothing if no running CRI-O answers this user.
std::optional<std::string> ask_crio_runtime(const Scratch& scratch) {
  const auto crio = engine::find_engine_program("crio");
  const Output status = crio ? scratch.run({*crio, "status", "config"}) : Output{};
  if (!status.succeeded) return std::nullopt;
  return engine::crio_runtime_in(status.text, "what `crio status config` printed");
}

EngineStatus check_crio_entry(Diagnosis& diagnosis, const Scratch& scratch, const std::string& file) {
  const std::string by_files = engine::crio_runtime(file);
  const std::string runtime = ask_crio_runtime(scratch).value_or(by_files);
  if (engine::Wrapper::is_named_by(by_files) && runtime != by_files) {
    diagnosis.add(
        {"daemon-not-reloaded",
         fmt::format("by {} CRI-O runs {}, but the running one still runs {}", file, by_files, runtime),
         "run `systemctl restart crio` as root"});
    return {"cri-o", Entry::kNone, "it has not read its files again"};
  }
  if (engine::Wrapper::is_named_by(runtime))
    return check_wrapper(diagnosis, "cri-o", file, runtime, install_remedy("cri-o", file));
  const auto directories = engine::crio_hook_directories(file);
  EngineStatus status = check_hooks(diagnosis, "cri-o", directories);
  if (status.entry != Entry::kFilter) return status;
  sys::refuse(
      "CRI-O fails every container over jobhook's precreate hook, which only podman knows; remove it from {}",
      report::listed(directories));
}

}  // namespace

EngineStatus check_crio(Diagnosis& diagnosis, const Scratch& scratch, const std::string& file) {
  EngineStatus status = check_crio_entry(diagnosis, scratch, file);
  if (status.calls_jobhook()) status.forgo_trial("CRI-O starts containers only in a pod, from an image");
  return status;
}

}  // namespace jobhook::doctor
