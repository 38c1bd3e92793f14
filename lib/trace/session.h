#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "lib/sys/clock.h"
#include "lib/trace/backend.h"

namespace jobhook::trace {

// The events that the words select for one channel. Refuses too many.
std::vector<std::string> select_for_channel(const std::vector<std::string>& words);

// One job's channels and snapshots. It checks each request, and has the recorder carry it out.
class Session {
 public:
  // One that records nothing, to try out a request that sets a session up.
  Session() = default;
  explicit Session(const SessionOptions& options);

  void handle(const ModuleRequest& request);
  [[nodiscard]] Status status() const;
  [[nodiscard]] std::vector<int> descriptors() const { return recorder_->descriptors(); }

 private:
  [[nodiscard]] Channel channel_named(const std::optional<std::string>& name) const;
  void join(const ModuleRequest& request);
  void make_channel(const ModuleRequest& request);
  void enable(const ModuleRequest& request);
  void disable(const ModuleRequest& request);
  void add_contexts(const ModuleRequest& request);
  void store(const Channel& channel);
  void set_active(bool is_active);
  void take_snapshot(const std::optional<std::string>& reason);

  std::string directory_;
  std::unique_ptr<Recorder> recorder_;
  Status status_;
  // The channels and words that tasks have asked for. Each is enabled once, so that a later task does not
  // undo a user's `disable`. Likewise, no task starts a trace that a user has stopped.
  std::set<std::pair<std::string, std::string>> tasks_words_;
  bool was_stopped_ = false;
  std::map<std::string, std::vector<sys::Instant>> unasked_snapshots_;  // By reason.
};

}  // namespace jobhook::trace
