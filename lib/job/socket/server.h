#pragma once

#include <optional>
#include <vector>

#include "lib/job/engines/engine.h"
#include "lib/job/store/ledger.h"
#include "lib/job/store/state_dir.h"

namespace jobhook::job {

// One of the job's sockets, and where it leads.
struct Route {
  Engine engine;
  std::vector<const char*> variables;  // Those that give the command its address.
  std::string path;
  sys::Fd listener;
};

struct ServerOptions {
  sys::User user;
  TaskRef task;
  bool removes = false;
  sys::Duration grace{};
  std::optional<sys::Account> account;
};

// Starts the process that serves the sockets until the run is over, and then has the engines clean up.
// The run is known to go on for as long as the other end of `run_alive` is open.
pid_t spawn_server(const std::vector<Route>& routes, const ServerOptions& options, const Ledger& ledger,
                   const sys::Fd& run_alive);

}  // namespace jobhook::job
