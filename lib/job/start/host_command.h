#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/job/socket/sockets.h"
#include "lib/job/start/thrashing_alarm.h"
#include "lib/job/store/context.h"

namespace jobhook::job {

// As a shell has them.
inline constexpr int kCannotRun = 126;
inline constexpr int kNotFound = 127;

struct CommandResult {
  int wait_status = 0;
  std::string job;
  std::string run;
  // The events that tell of the OOM kills, timeouts and escapes that it saw, with the starts that give their
  // limits and names.
  std::vector<Json> findings;
  record::Location record;
};

// Runs `program` as a task, with this process's streams and process group, and passes signals on to it.
// Returns once nothing is left of it and, if it began its job, of that job. It runs as `account`, if there is
// one.
CommandResult run_host_command(const Context& context, config::Request request, const std::string& program,
                               const std::vector<std::string>& arguments, EngineSockets& sockets,
                               const std::optional<sys::Account>& account,
                               const OnThrashing& on_thrashing = {});

}  // namespace jobhook::job
