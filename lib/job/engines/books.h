#pragma once

#include <functional>
#include <optional>
#include <string>
#include <variant>

#include "lib/job/engines/api.h"
#include "lib/job/store/format.h"
#include "lib/job/store/ledger.h"

// A client's bytes are read with that client's rights, by a process that can't reach the job's state. These
// are all that it can ask of the job's user.
namespace jobhook::job {

// Answers whether the container is now expected to join the job.
struct Expect {
  std::string id;
  config::Keys labels;
  LastStart last;
  bool is_restarted = false;
  bool is_reaper = false;
};
struct Forget {
  std::string id;
};
enum class Standing { kUnknown, kInJob, kOutside };
struct AskStanding {
  std::string id;
};
struct Report {
  std::string key;
  record::Escape escape;
};
// Answers the id with which to mark a BuildKit build, or nothing if the daemon would not act on it.
struct AskMark {
  pid_t listener = 0;
};
// Answers a time that changes whenever BuildKit runs a step, if that can be known.
struct AskLastStep {
  std::string data_root;
};
// An entry goes into the ledger. An engine's description is answered with a cgroup for its builds, if there
// is one, and with whether their containers are to be removed.
using Question =
    std::variant<LedgerEntry, Expect, Forget, AskStanding, Report, AskMark, AskLastStep, EngineInfo>;
using Ask = std::function<Json(const Question&)>;

JOBHOOK_JSON(LastStart, is_running, started_at, stopped_at)
JOBHOOK_JSON(Expect, id, labels, last, is_restarted, is_reaper)
JOBHOOK_JSON(Forget, id)
JOBHOOK_JSON(AskStanding, id)
JOBHOOK_JSON(Report, key, escape)
JOBHOOK_JSON(AskMark, listener)
JOBHOOK_JSON(AskLastStep, data_root)
JOBHOOK_JSON(EngineInfo, is_podman, cgroup_driver)

// Those of one of a command's sockets, for the clients of one user.
struct Books {
  const Run& run;
  const std::string& task_id;
  const Ledger& ledger;
  const SocketRoute& route;
  const std::optional<sys::Account>& client;  // If that is not the job's user.

  [[nodiscard]] Json answer(const Question& question) const;
};

}  // namespace jobhook::job
