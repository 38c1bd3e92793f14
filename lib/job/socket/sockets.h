#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/job/engines/builders.h"
#include "lib/job/socket/server.h"
#include "lib/job/store/run.h"
#include "lib/process/process.h"
#include "lib/sys/poll.h"

namespace jobhook::job {

struct EngineOptions {
  enum class Socket { kAuto, kService, kOff };
  Socket socket = Socket::kAuto;
  bool removes = false;
  std::optional<sys::Account> account;  // The command's user, if that is not the job's.
};

// The engine sockets of one `jobhook run`. Until a client comes, they only listen.
class EngineSockets {
 public:
  // Finds the engines that the command's clients would use. It may give this process another mount namespace.
  EngineSockets(const sys::User& user, const EngineOptions& options);
  EngineSockets(const EngineSockets&) = delete;
  EngineSockets& operator=(const EngineSockets&) = delete;
  ~EngineSockets();

  // The addresses of engines on other hosts, which are left alone.
  [[nodiscard]] const std::vector<std::string>& remote_engines() const { return remote_; }

  // The local ones, whether the command can use them or not.
  [[nodiscard]] const std::vector<std::string>& engines() const { return engines_; }

  // Makes the sockets, and puts them at their engines' addresses, or else theirs in this process's
  // environment.
  void listen(const Run& run, const std::string& task_id, bool shares_job);
  // With `Socket::kService`, forks the process that becomes the service at its first request.
  [[nodiscard]] std::optional<pid_t> fork_service() const;
  // Closes this process's copy of the service's socket, once the child that forks the service has its own.
  void hand_over_service() { service_listener_ = {}; }

  void add_to(sys::PollSet& set) const;
  // Starts the server if it is needed, or another if it has died.
  void serve(const Run& run);
  // For a command that has exited. What it has started may go on, and need the server.
  void finish(const Run& run);
  // For a run that is over: leaves the rest to the server.
  void close();

 private:
  void add_route(const std::string& address, const char* variable);
  bool cover(const Run& run, Route& route);
  void name_in_environment(const Run& run, Route& route);
  void open_ledger(const Run& run);
  void start_server();

  ServerOptions options_;
  LedgerTerms terms_;
  std::optional<sys::Account> account_;
  std::vector<Route> routes_;
  std::vector<std::string> engines_;
  std::vector<std::string> remote_;
  std::optional<BuilderCopy> builders_;
  sys::Fd service_listener_;

  std::optional<Ledger> ledger_;
  std::optional<process::Pidfd> server_;
  int servers_ = 0;
};

}  // namespace jobhook::job
