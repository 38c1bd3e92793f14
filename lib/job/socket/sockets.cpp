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

bool is_socket(const std::string& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) sys::fail_if_unknown(path);
  return S_ISSOCK(status.st_mode);
}

}  // namespace

EngineSockets::EngineSockets(const sys::User& user, const EngineOptions& options)
    : options_{.user = user}, terms_{.removes = options.removes}, account_{options.account} {
  if (options.socket == EngineOptions::Socket::kOff) return;
  const auto addresses = [&] {
    const sys::ActingAs commands_user{account_};
    return client_addresses();
  }();
  if (options.socket == EngineOptions::Socket::kService) {
    refuse_unless_service_can_start(account_.has_value());
    Route& route = routes_.emplace_back();
    for (const auto& [variable, address] : addresses) route.variables.push_back(variable);
  } else {
    add_route(addresses.front().second, addresses.front().first);
    const bool has_usual = !routes_.empty() || !remote_.empty();
    for (const auto& [variable, address] : std::span{addresses}.subspan(1)) add_route(address, variable);
    if (!has_usual && !routes_.empty()) {
      routes_.back().variables.push_back(kDockerHost);
      ::setenv(kDockerHost, addresses.back().second.c_str(), 1);
    }
  }
  // Where a client goes that has lost its environment.
  add_route(kUsualAddress, nullptr);
  if (std::ranges::any_of(routes_, &Route::is_cover) && !Cover::leave_host()) {
    for (Route& route : routes_) route.is_cover = false;
  }
}

EngineSockets::~EngineSockets() {
  for (Route& route : routes_) {
    if (servers_ == 0 && route.listener) ::unlink(route.path.c_str());
    const bool has_folder = static_cast<bool>(std::exchange(route.folder_lock, {}));
    if (has_folder) remove_folder_if_unused(route.path);
  }
}

void EngineSockets::add_route(const std::string& address, const char* variable) {
  const auto named = socket_at(address);
  if (!named && !sys::trim(address).empty()) remote_.emplace_back(sys::trim(address));
  if (named.value_or("").empty()) return;
  // Beneath another `jobhook run`, the nearer one decides which job a container joins.
  const std::string path = sys::real_path(engine_behind(options_.user, sys::real_path(*named)));
  if (!sys::has(engines_, path) && !is_jobs_socket(path)) engines_.push_back(path);
  auto route = std::ranges::find(routes_, path, &Route::engine);
  if (route == routes_.end()) {
    if (!is_socket(path)) return;
    auto cover = options_.user.is_root() && !is_jobs_socket(path) && !is_jobs_socket(*named)
                     ? Cover::plan(path)
                     : std::nullopt;
    const sys::ActingAs commands_user{account_};
    if (!cover && ::faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) != 0) return;
    route = routes_.insert(route, {{.engine = path, .is_cover = cover.has_value()}, {}, std::move(cover)});
  }
  if (variable != nullptr) route->variables.push_back(variable);
}

bool EngineSockets::cover(const Run& run, Route& route) {
  return record::attempt([&] {
    const std::string name = private_socket_name();
    route.listener = sys::listen_at(run.dir(), name);
    route.path = run.dir().path(name);
    route.cover.value().put(route.path);
  });
}

void EngineSockets::name_in_environment(const Run& run, Route& route) {
  route.path = reserve_socket_file(run, route.engine);
  const uid_t owner = account_ ? account_->uid : ::geteuid();
  route.listener = sys::listen_privately(route.path, owner);
  const std::string address = fmt::format("{}{}", kUnixScheme, route.path);
  if (sys::has(route.variables, kDockerHost) && !service_listener_) {
    record::attempt([&] {
      const std::string folder = folder_beside(route.path);
      if (::mkdir(folder.c_str(), S_IRWXU) != 0 ||
          (account_ && ::lchown(folder.c_str(), owner, account_->gid) != 0))
        sys::fail_errno("create {}", folder);
      route.folder_lock = lock_folder_beside(route.path);
      const sys::ActingAs commands_user{account_};
      builders_.emplace(folder, address);
    });
  }
  for (const char* variable : route.variables) ::setenv(variable, address.c_str(), 1);
}

void EngineSockets::listen(const Run& run, const std::string& task_id, bool shares_job) {
  if (shares_job) terms_.only_beneath = task_id;
  options_.task = {run.name(), task_id};
  terms_.grace = run.state.grace;
  terms_.began_at = run.state.began_at;
  terms_.readers = run.state.readers;
  for (Route& route : routes_) {
    if (route.engine.empty()) {
      route.engine = reserve_socket_file(run, "");
      service_listener_ = sys::listen_privately(route.engine, ::geteuid());
    }
    route.is_cover = route.is_cover && cover(run, route);
    if (!route.is_cover && !route.variables.empty()) name_in_environment(run, route);
  }
  std::erase_if(routes_, [](const Route& route) { return !route.is_cover && route.variables.empty(); });
}

std::optional<pid_t> EngineSockets::fork_service() const {
  if (!service_listener_) return std::nullopt;
  const pid_t pid = ::fork();
  if (pid < 0) sys::fail_errno("start the job's engine");
  if (pid == 0) become_service(service_listener_.get());
  return pid;
}

void EngineSockets::add_to(sys::PollSet& set) const {
  for (const Route& route : routes_) {
    if (route.is_cover) route.cover->add_to(set);
  }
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
  for (Route& route : routes_) {
    if (route.is_cover) route.is_cover = record::attempt([&] { route.cover->restore(); });
  }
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
  const auto has_client = [](const Route& route) {
    return sys::poll_until(route.listener.get(), POLLIN, {});
  };
  if (!terms_.removes && std::ranges::none_of(routes_, has_client)) return;
  open_ledger(run);
  start_server();
}

void EngineSockets::finish(const Run& run) {
  if (builders_) {
    record::attempt([&] {
      const sys::ActingAs commands_user{account_};
      builders_->give_back();
    });
  }
  if (servers_ > 0 || routes_.empty() || run.state.is_ending ||
      (run.state.daemons.empty() && containers_of(run).empty()))
    return;
  open_ledger(run);
  start_server();
}

void EngineSockets::open_ledger(const Run& run) {
  record::attempt([&] {
    ledger_ = Ledger::open(run, options_.task.task, terms_);
    for (const std::string& id :
         terms_.removes && !terms_.only_beneath ? containers_of(run) : std::vector<std::string>{})
      ledger_->add({.id = id, .is_own = true});
  });
}

void EngineSockets::close() {
  for (Route& route : routes_) route.listener = {};
  ledger_.reset();
}

}  // namespace jobhook::job
