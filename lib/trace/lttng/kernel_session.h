#pragma once

#include "lib/trace/lttng/catalog.h"
#include "lib/trace/lttng/daemon.h"
#include "lib/trace/protocol.h"

namespace jobhook::trace::lttng {

// A session of lttng-sessiond with one kernel channel. This destroys it, which the daemon never would.
class KernelSession {
 public:
  // Makes one, stopped. A discard channel writes beneath `directory`; an overwrite channel stays in memory.
  KernelSession(const std::string& name, const Channel& channel, const std::string& directory);
  // Takes over one that exists.
  explicit KernelSession(std::string name);
  KernelSession(const KernelSession&) = delete;
  KernelSession& operator=(const KernelSession&) = delete;
  ~KernelSession();

  // An event is recorded once if any of its filters accepts it.
  void enable(const Probe& probe, const std::string& filter);
  // LTTng can't disable one filter of an event and leave the others.
  void disable(const Probe& probe);

  void start();
  // Returns when all is written.
  void stop();
  // Writes and closes the files so far while recording goes on, which is LTTng's only flush without a gap.
  void rotate();
  void save_snapshot(const std::string& directory, uint64_t most_bytes);
  [[nodiscard]] uint64_t discarded_events() const;
  void destroy();

 private:
  void add_channel(const Channel& channel);

  std::string name_;
  std::string channel_;
  Handle handle_;
};

}  // namespace jobhook::trace::lttng
