#include "lib/job/watch/bypasses.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "lib/job/engines/programs.h"
#include "lib/job/store/escapes.h"
#include "lib/process/connections.h"
#include "lib/record/harmless.h"
#include "lib/sys/file.h"

namespace jobhook::job {
namespace {

// A client that only asks a question is done by then.
constexpr sys::Duration kLongestQuestion = 1s;

bool is_connected(const Run& run, const process::Stat& stat, const std::set<uint64_t>& clients) {
  // A plain user can't read what a process under sudo has open.
  if (!run.user().is_root() && is_dockers_client(stat) && process::read_uid(stat.pid) == 0U) return true;
  return std::ranges::any_of(process::sockets_of(stat.pid),
                             [&](uint64_t socket) { return clients.contains(socket); });
}

}  // namespace

bool BypassFinder::has_engines() const { return std::ranges::any_of(engines_, sys::exists); }

void BypassFinder::check(const Run& run, const std::string& task_id,
                         const std::vector<process::Stat>& descendants, bool has_work_begun) {
  const std::set<uint64_t> clients =
      descendants.empty() ? std::set<uint64_t>{} : process::clients_of(engines_);
  const std::map<pid_t, sys::Instant> before = std::exchange(first_seen_, {});
  for (const process::Stat& stat : descendants) {
    if (stat.name == "srun" && !stat.is_dead()) {
      record_escape(run, task_id, "srun",
                    {.what = "a step from srun",
                     .why = "Slurm runs it elsewhere; put `jobhook run` after srun, or have `jobhook install "
                            "slurm` watch it",
                     .kind = record::Escape::kSrun});
    }
    if (asks_for_service(stat)) {
      record_escape(
          run, task_id, "systemd-run",
          {"a service from systemd-run", "systemd runs it outside the budget; start its command directly"});
    }
    if (clients.empty() || !is_connected(run, stat, clients) || traits_of(stat).is_infrastructure ||
        is_jobhook(stat))
      continue;
    const sys::Instant since = first_seen_[stat.pid] =
        before.contains(stat.pid) ? before.at(stat.pid) : sys::now();
    if (!has_work_begun && sys::now() < since + kLongestQuestion) continue;
    record_escape(
        run, task_id, "client " + stat.name,
        {fmt::format("what {} (pid {}) asked of its engine", record::harmless_name(stat.name), stat.pid),
         run.user().is_root() ? "it did not go through the job's socket; have it use DOCKER_HOST"
                              : "it did not go through the job's socket; have it use DOCKER_HOST, or use "
                                "`jobhook run --sudo`"});
  }
}

}  // namespace jobhook::job
