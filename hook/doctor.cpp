#include <fmt/format.h>

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "hook/command.h"
#include "lib/doctor/examine.h"
#include "lib/doctor/output.h"
#include "lib/doctor/workload.h"
#include "lib/sys/error.h"
#include "lib/sys/json.h"

namespace jobhook::hook {
namespace {

struct DoctorArguments {
  bool json = false;
  bool is_workload = false;
  std::vector<std::string> hook_directories;
};

int run_doctor(const DoctorArguments& given, const Options& options) {
  if (given.is_workload) {
    fmt::print("{}\n", sys::to_text(doctor::misbehave()));
    return kSuccess;
  }
  const doctor::Diagnosis diagnosis = doctor::examine({.config = options.config,
                                                       .records = options.records,
                                                       .hook_directories = given.hook_directories,
                                                       .is_for_another_user = !options.user.empty()});
  fmt::print("{}", given.json ? sys::to_text(doctor::diagnosis_document(diagnosis), 2) + "\n"
                              : doctor::diagnosis_text(diagnosis));
  return diagnosis.findings.empty() ? kSuccess : kFindings;
}

Handler declare_doctor(CLI::App& arguments) {
  const auto given = std::make_shared<DoctorArguments>();
  arguments.add_flag("--json", given->json, "Print JSON, with the settings in force");
  arguments.add_option("--hooks-dir", given->hook_directories, "You run podman with this --hooks-dir")
      ->type_name("DIR")
      ->allow_extra_args(false)
      ->transform([](const std::string& path) { return (std::filesystem::current_path() / path).string(); });
  arguments.add_flag(doctor::kWorkloadOption, given->is_workload)->group("");
  // It runs during parsing: a command's usual start looks up its user, and the container has no such files.
  const auto be_container = [] {
    doctor::exceed_limit();
    throw CLI::Success{};
  };
  arguments.add_flag_callback(doctor::kContainerOption, be_container)->group("");
  arguments.footer(
      "Runs a tiny job of its own, and a container through each engine that is set up. Exits with 3 if it "
      "finds something wrong.");
  return [given](const Options& options) { return run_doctor(*given, options); };
}

const Command kDoctor{Topic::kSetUp, "doctor", "Say what this host guarantees, and why a hook would not fire",
                      declare_doctor};

}  // namespace
}  // namespace jobhook::hook
