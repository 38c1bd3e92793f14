#include "lib/job/socket/sockets.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <filesystem>

#include <span>
#include "lib/job/engines/clients.h"
#include "lib/job/engines/service.h"
#include "lib/job/store/restarts.h"
#include "lib/job/store/socket_files.h"
#include "lib/record/log.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/socket.h"
#include "lib/sys/text.h"
#include "lib/sys/user.h"

namespace jobhook::job {
namespace {

bool can_use_socket(const std::string& path) {
  struct stat status {};
  const sys::Fd socket{::open(path.c_str(), O_PATH | O_CLOEXEC)};
  if (!socket) sys::fail_if_unknown(path);
  return socket && ::fstat(socket.get(), &status) == 0 && S_ISSOCK(status.st_mode) &&
         ::faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0;
}

}  // namespace

EngineSockets::EngineSockets(const sys::User& user, const EngineOptions& options)
    : options_{.user = user}, terms_{.removes = options.removes, .account = options.account} {
  if (options.socket == EngineOptions::Socket::kService) {
    refuse_unless_service_can_start(options.account.has_value());
    Route& route = routes_.emplace_back(Route{.engine = {.is_in_job = true}});
    for (const auto& [variable, address] : client_addresses()) route.variables.push_back(variable);
  } else if (options.socket == EngineOptions::Socket::kAuto) {
    const sys::ActingAs commands_user{options.account};
    const auto addresses = client_addresses();
    add_route(addresses.front().second, addresses.front().first);
    const bool has_usual = !routes_.empty() || !remote_.empty();
    for (const auto& [variable, address] : std::span{addresses}.subspan(1)) add_route(address, variable);
    if (!has_usual && !routes_.empty()) routes_.back().variables.push_back(addresses.front().first);
  }
}

EngineSockets::~EngineSockets() {
  for (const Route& route : routes_) {
    if (servers_ == 0 && route.listener) ::unlink(route.path.c_str());
  }
}

void EngineSockets::add_route(const std::string& address, const char* variable) {
  const auto named = socket_at(address);
  if (!named && !sys::trim(address).empty()) remote_.emplace_back(sys::trim(address));
  if (named.value_or("").empty()) return;
  // Beneath another `jobhook run`, the nearer one decides which job a container joins.
  const std::string path = engine_behind(options_.user, std::filesystem::absolute(*named));
  // The job's socket must give nobody an engine that they could not have used.
  if (!can_use_socket(path)) return;
  if (routes_.empty() || routes_.back().engine.path != path)
    routes_.push_back({.engine = {.path = path, .account = terms_.account}});
  routes_.back().variables.push_back(variable);
}

void EngineSockets::listen(const Run& run, const std::string& task_id, bool shares_job) {
  if (shares_job) terms_.only_beneath = task_id;
  options_.task = {run.name(), task_id};
  terms_.grace = run.state.grace;
  terms_.began_at = run.state.began_at;
  for (Route& route : routes_) {
    if (route.engine.is_in_job) {
      route.engine.path = reserve_socket_file(run, "");
      service_listener_ = sys::listen_privately(route.engine.path, ::geteuid());
    }
    route.path = reserve_socket_file(run, route.engine.path);
    route.listener = sys::listen_privately(route.path, terms_.account ? terms_.account->uid : ::geteuid());
    for (const char* variable : route.variables)
      ::setenv(variable, fmt::format("{}{}", kUnixScheme, route.path).c_str(), 1);
  }
}

std::optional<pid_t> EngineSockets::fork_service() const {
  if (!service_listener_) return std::nullopt;
  const pid_t pid = ::fork();
  if (pid < 0) sys::fail_errno("start the job's engine");
  if (pid == 0) become_service(service_listener_.get());
  return pid;
}

void EngineSockets::add_to(sys::PollSet& set) const {
  if (server_) return set.push_back({.fd = server_->fd(), .events = POLLIN});
  for (const Route& route : routes_) set.push_back({.fd = route.listener.get(), .events = POLLIN});
}

void EngineSockets::start_server() {
  constexpr int kMostServers = 20;

  if (++servers_ <= kMostServers && ledger_)
    record::attempt([&] { server_ = process::Pidfd::open(spawn_server(routes_, options_, *ledger_)); });
  if (server_) return;
  // With no server, clients are refused rather than kept waiting.
  for (Route& route : routes_) route.listener = {};
}

void EngineSockets::serve(const Run& run) {
  if (server_ && server_->has_exited()) {
    int status = 0;
    const bool was_killed = ::waitpid(server_->pid(), &status, WNOHANG) <= 0 || WIFSIGNALED(status);
    server_.reset();
    if (was_killed) {
      record::warn("the server of the job's engine socket has died; taking over");
      return start_server();
    }
    for (Route& route : routes_) route.listener = {};
  }
  if (servers_ > 0) return;
  sys::PollSet set;
  add_to(set);
  if (!terms_.removes && (set.empty() || !sys::poll_until(set, {}))) return;
  record::attempt([&] {
    ledger_ = Ledger::open(run, options_.task.task, terms_);
    for (const std::string& id :
         terms_.removes && !terms_.only_beneath ? containers_of(run) : std::vector<std::string>{})
      ledger_->add({.id = id, .is_own = true});
  });
  start_server();
}

void EngineSockets::close() {
  for (Route& route : routes_) route.listener = {};

  ledger_.reset();
}

}  // namespace jobhook::job
