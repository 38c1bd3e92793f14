#pragma once

#include <exception>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "lib/job/socket/sockets.h"
#include "lib/job/start/sudo.h"
#include "lib/job/start/thrashing_alarm.h"
#include "lib/job/store/context.h"
#include "lib/job/watch/watcher.h"
#include "lib/record/history.h"

namespace jobhook::job {

// As a shell has them.
inline constexpr int kCannotRun = 126;
inline constexpr int kNotFound = 127;

// Is told the job's name, once the command has waited for a while.
using OnWaiting = std::function<void(const std::string&)>;

// Thrown if a signal ends that wait.
struct Interrupted : std::exception {
  explicit Interrupted(int number) : signal{number} {}
  int signal;
};

struct Invocation {
  config::Request request;
  std::optional<std::string> run;  // The id of the one to join.
  std::string program;
  std::vector<std::string> arguments;
  std::optional<Reader> reader;  // The command's user, if that is not the job's.
  const Caller* caller = nullptr;
  std::optional<record::Peaks> history;
  OnWaiting on_waiting;
};

struct CommandResult : CommandEnd {
  record::Scope scope;
  bool is_one_of_several = false;  // Another run of its job ran beside it.
  std::string job;
  std::string run;
  // The events that tell of the OOM kills, stops and escapes that it saw, with the starts that give their
  // limits and names.
  std::vector<Json> findings;
  record::Location record;
};

// Runs the program as a task, with this process's streams and process group, and passes signals on to it.
// Returns once nothing is left of it and, if it was the last owner of its job, of that job. Once the command
// has started, only the loss of its status makes this fail.
CommandResult run_host_command(const Context& context, const Invocation& invocation, EngineSockets& sockets,
                               const OnThrashing& on_thrashing = {});

}  // namespace jobhook::job
