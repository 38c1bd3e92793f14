#pragma once

#include <string>
#include <vector>

#include "lib/http/proxy.h"
#include "lib/job/engines/api.h"
#include "lib/job/engines/engine.h"
#include "lib/job/store/ledger.h"

namespace jobhook::job {

// Stands between one client and the engine. Before a container starts, it leaves a note under the container's
// id, by which the filter finds the job. Afterwards it looks whether the container has joined.
class Mediator {
 public:
  Mediator(const Run& run, std::string task_id, const Engine& engine, const Ledger& ledger)
      : run_{run}, task_id_{std::move(task_id)}, engine_{engine}, ledger_{ledger} {}

  void serve(const sys::Fd& client);

 private:
  sys::Fd connect();
  http::Observer prepare(http::Request& request);
  [[nodiscard]] ContainerInfo inspect(const std::string& name, bool is_libpod) const;
  [[nodiscard]] std::vector<ContainerInfo> containers_started_by(const ApiCall& call) const;
  [[nodiscard]] http::Observer prepare_start(const ApiCall& call) const;
  void confirm_start(const ContainerInfo& before, const ApiCall& call, bool has_succeeded) const;
  void start_played_pods(const http::Response& response, bool must_start) const;
  void check_exec(const ApiCall& call) const;
  void place_build(http::Request& request) const;
  void note(LedgerEntry entry) const;

  const Run& run_;
  std::string task_id_;
  const Engine& engine_;
  const Ledger& ledger_;
  bool is_other_users_ = false;
};

}  // namespace jobhook::job
