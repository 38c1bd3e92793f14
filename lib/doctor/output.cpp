#include "lib/doctor/output.h"

#include <fmt/format.h>
#include <sys/utsname.h>

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <utility>

#include "lib/cgroup/path.h"
#include "lib/cgroup/slices.h"
#include "lib/doctor/workload.h"
#include "lib/report/terminal.h"
#include "lib/report/words.h"
#include "lib/sys/error.h"
#include "lib/sys/json.h"
#include "lib/sys/text.h"
#include "lib/sys/user.h"

namespace jobhook::doctor {
namespace {

constexpr int kDocumentFormat = 1;

std::string kernel_release() {
  utsname names{};
  ::uname(&names);
  return names.release;
}

std::string_view title_of(const Guarantee& guarantee) {
  constexpr auto kTitles = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"memory", "Memory limits"},
      {"pids", "job.pids"},
      {"cpus", "job.cpus"},
      {"victim-names", "Victim names"},
      {"leftovers", "Leftovers"},
      {"shared-memory", "Shared memory"},
      {"tracing", "Tracing"},
  });
  return std::ranges::find(kTitles, guarantee.id, [](const auto& title) { return title.first; })->second;
}

std::string row(std::string_view title, const std::string& level, const std::string& detail) {
  if (detail.empty()) return fmt::format("  {:14} {}\n", title, level);
  return report::wrapped(detail, fmt::format("  {:14} {:11} ", title, level));
}

std::string proof_text(const Proof& proof) {
  const auto named = [](const std::string& name, pid_t pid) { return fmt::format("{} (pid {})", name, pid); };
  std::string text = fmt::format("Proof: a real job, limited to {}, ran for {}. ",
                                 report::size_text(kTrialLimit), report::duration_text(proof.seconds));
  if (const auto& kill = proof.oom_kill) {
    text += fmt::format("{} killed {} at the limit.",
                        kill->killed_by == record::Killer::kKernel ? "The kernel" : "jobhook",
                        kill->name && kill->pid ? named(*kill->name, *kill->pid) : "a process");
  }
  for (const record::NamedProcess& leftover : proof.leftovers)
    text += fmt::format(" It left {} running, which was found.", named(leftover.name, leftover.pid));
  return report::wrapped(text);
}

// A remedy is not wrapped, so that a command in it can be copied.
std::string finding_text(const Finding& finding) {
  return fmt::format("{}\n{}    Remedy: {}\n", finding.id, report::wrapped(finding.problem, "    "),
                     sys::printable(finding.remedy));
}

Json proof_document(const Proof& proof) {
  Json kill;
  if (const auto& seen = proof.oom_kill)
    kill = {{"pid", seen->pid}, {"name", seen->name}, {"killed_by", seen->killed_by}};
  return {
      {"seconds", proof.seconds}, {"limit", kTrialLimit}, {"oom_kill", kill}, {"leftovers", proof.leftovers}};
}

}  // namespace

std::string diagnosis_text(const Diagnosis& diagnosis) {
  std::string text =
      fmt::format("User {} on {}: Linux {}, cgroup {}{}\n\nGuarantees\n", diagnosis.context.user.uid,
                  sys::printable(sys::host_name()), kernel_release(), cgroup::features().name,
                  cgroup::features().has_systemd ? " under systemd" : "");
  for (const Guarantee& guarantee : diagnosis.guarantees)
    text += row(title_of(guarantee), guarantee.level, guarantee.detail);
  if (diagnosis.proof) text += "\n" + proof_text(*diagnosis.proof);

  text += diagnosis.engines.empty() ? "\nNo engine is installed; `jobhook run` needs none.\n" : "\nEngines\n";
  std::string trials;
  for (const EngineStatus& status : diagnosis.engines) {
    text += row(status.name, record::name_of(status.entry), status.detail);
    if (status.trial) trials += row(status.name, status.trial->result, status.trial->detail);
  }
  if (!trials.empty()) text += "\nTrial containers\n" + trials;

  if (diagnosis.findings.empty()) return text + "\nNo findings.\n";
  text += fmt::format("\n{}\n", report::counted(diagnosis.findings.size(), "finding"));
  for (const Finding& finding : diagnosis.findings) text += "  " + finding_text(finding);
  return text;
}

Json diagnosis_document(const Diagnosis& diagnosis) {
  Json document{{"format", kDocumentFormat},
                {"host", sys::host_name()},
                {"uid", diagnosis.context.user.uid},
                {"kernel", kernel_release()},
                {"cgroup", cgroup::features().name},
                {"systemd", cgroup::features().has_systemd},
                {"proof", diagnosis.proof ? proof_document(*diagnosis.proof) : Json{}},
                {"settings", config::settings_document(diagnosis.context.settings)},
                {"engines", Json::object()},
                {"findings", Json::array()}};
  document["settings"]["records"] = diagnosis.context.records;
  for (const auto& [id, level, detail] : diagnosis.guarantees)
    document["guarantees"][id] = {{"level", level}, {"detail", detail}};
  for (const EngineStatus& status : diagnosis.engines) {
    Json trial;
    if (status.trial) trial = {{"result", status.trial->result}, {"detail", status.trial->detail}};
    document["engines"][status.name] = {{"entry", status.entry}, {"detail", status.detail}, {"trial", trial}};
  }
  for (const auto& [id, problem, remedy] : diagnosis.findings)
    document["findings"].push_back({{"id", id}, {"problem", problem}, {"remedy", remedy}});
  return document;
}

}  // namespace jobhook::doctor
