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
};

// Starts the process that serves the sockets until the run is over, and then has the engines clean up.
pid_t spawn_server(const std::vector<Route>& routes, const ServerOptions& options, const Ledger& ledger);

}  // namespace jobhook::job
