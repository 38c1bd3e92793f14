#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/http/proxy.h"
#include "lib/job/engines/api.h"
#include "lib/job/engines/books.h"
#include "lib/job/engines/builds.h"
#include "lib/job/engines/engine.h"

namespace jobhook::job {

// Stands between one client and the engine. Before a container starts, it has a note left under the
// container's id, by which the filter finds the job. Afterwards it asks whether the container has joined.
class Mediator {
 public:
  Mediator(const Engine& engine, uid_t jobs_user, const Ask& ask)
      : engine_{engine}, jobs_user_{jobs_user}, ask_{ask} {}

  void serve(const sys::Fd& client);

 private:
  sys::Fd connect();
  http::Handling prepare(http::Request& request);
  [[nodiscard]] ContainerInfo inspect(const std::string& name, bool is_libpod) const;
  [[nodiscard]] std::vector<ContainerInfo> containers_started_by(const ApiCall& call) const;
  [[nodiscard]] http::Observer prepare_start(const ApiCall& call) const;
  void confirm_start(const ContainerInfo& before, const ApiCall& call, const http::Response& response) const;
  [[nodiscard]] http::Observer prepare_play(http::Request& request) const;
  void start_played_pods(const http::Response& response, bool must_start) const;
  void check_exec(const ApiCall& call) const;
  void note_made(const std::string& id, LedgerEntry::Kind kind) const;

  const Engine& engine_;
  uid_t jobs_user_;
  const Ask& ask_;
  bool is_other_users_ = false;
  std::optional<Builds> builds_;
};

}  // namespace jobhook::job
