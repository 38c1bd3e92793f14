#include "lib/doctor/wrapper.h"

#include <fmt/format.h>
#include <unistd.h>

#include <string>

#include "lib/doctor/hooks.h"
#include "lib/engine/wrapper.h"
#include "lib/sys/error.h"

namespace jobhook::doctor {

std::string install_remedy(const std::string& name, const std::string& file, bool is_usual) {
  return fmt::format("run `jobhook install {}{}`{}, and restart {}", name, is_usual ? "" : " --file " + file,
                     ::access(file.c_str(), W_OK) == 0 ? "" : " as root", name);
}

EngineStatus check_wrapper(Diagnosis& diagnosis, const std::string& name, const std::string& file,
                           const std::string& program, const std::string& remedy) {
  if (!engine::Wrapper::is_named_by(program)) return {name, Entry::kNone};
  if (const auto why = why_not_runnable(engine::find_engine_program(program).value_or(program))) {
    diagnosis.add(
        {"program-moved",
         fmt::format("no container can start: by {}, {} runs {}, which {}", file, name, program, *why),
         remedy});
    return {name, Entry::kNone, "its runtime is broken"};
  }
  try {
    return {name, Entry::kWrapper,
            fmt::format("{} runs {}", program, engine::find_runtime(diagnosis.context.settings.runtime))};
  } catch (const sys::Refusal& refusal) {
    diagnosis.add(
        Finding::from_message("runtime-missing", fmt::format("jobhook-runtime {}", refusal.what())));
    return {name, Entry::kNone, "its runtime is broken"};
  }
}

}  // namespace jobhook::doctor
