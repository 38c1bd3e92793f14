#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/numbers.h"
#include "lib/trace/backend.h"
#include "lib/trace/lttng/job_channel.h"
#include "lib/trace/lttng/namespaces.h"
#include "lib/trace/lttng/output.h"

namespace jobhook::trace::lttng {
namespace {

// Each costs a descriptor here, and a filter that every such event on the host must pass through.
constexpr size_t kMostEndedNamespaces = 64;

class SessionRecorder final : public Recorder {
 public:
  explicit SessionRecorder(const SessionOptions& options)
      : options_{options}, trace_{options.directory + "/" + kTraceName} {
    keep_readable(trace_);
  }

  void follow(const Scope& scope) override {
    if (namespaces_.pin(scope)) update_all();
  }

  void apply(const Channel& channel) override {
    const bool is_new = !channels_.contains(channel.name);
    JobChannel& changed = channels_.try_emplace(channel.name, options_, channel).first->second;
    const Channel earlier = changed.description();
    try {
      changed.describe(channel, catalog_.probes_for(channel.events));
      changed.update(is_recording(changed), namespaces_.all());
    } catch (const sys::Error&) {
      // The caller keeps the earlier description, or none.
      if (is_new) {
        channels_.erase(channel.name);
      } else {
        changed.describe(earlier, catalog_.probes_for(earlier.events));
      }
      throw;
    }
    keep_readable(trace_);
  }

  void set_active(bool is_active) override {
    is_active_ = is_active;
    update_all();
  }

  void tick() override {
    noting_failure([&] { release_ended(); });
    count();
    if (is_full_ || room_left() > room_for_snapshots()) return;
    is_full_ = true;
    note("it stopped at its size cap, the `trace_size` setting; later events are not counted");
    noting_failure([&] { update_all(); });
    count();
  }

  void flush() override {
    for (auto& [name, channel] : channels_) channel.flush();
    count();
  }

  void count() override {
    counts_.bytes = sys::footprint(trace_).length;
    counts_.events_lost.reset();
    noting_failure([&] {
      uint64_t lost = 0;
      for (auto& [name, channel] : channels_) {
        if (!channel.description().overwrite && channel.session() != nullptr)
          lost += channel.session()->discarded_events();
      }
      counts_.events_lost = lost;
    });
  }

  Counts snapshot(const std::string& name) override {
    const std::string directory = options_.directory + "/" + name;
    if (room_left() == 0) {
      note(kNoRoomForSnapshot);
      refuse_snapshot();
    }
    keep_readable(directory);
    const auto problem = save_overwrite_channels(directory);
    return {.bytes = sys::footprint(directory).length, .problem = problem};
  }

  void close() override {
    for (auto& entry : channels_) noting_failure([&] { entry.second.stop(); });
    if (const auto problem = save_overwrite_channels(trace_)) note(*problem);
    count();
    for (auto& entry : channels_) {
      if (KernelSession* session = entry.second.session()) noting_failure([&] { session->destroy(); });
    }
    channels_.clear();
    namespaces_.release(namespaces_.all());
    counts_.bytes = sys::footprint(trace_).length;
  }

  [[nodiscard]] Counts counts() const override { return counts_; }

 private:
  // A full trace leaves the overwrite channels running, since they write nothing by themselves.
  [[nodiscard]] bool is_recording(const JobChannel& channel) const {
    return is_active_ && (!is_full_ || channel.description().overwrite);
  }

  [[nodiscard]] uint64_t room_left() const {
    return sys::minus(options_.size_cap, sys::footprint(options_.directory).length);
  }

  [[nodiscard]] uint64_t room_for_snapshots() const {
    uint64_t buffers = 0;
    for (const auto& [name, channel] : channels_)
      buffers += channel.description().overwrite ? channel.description().buffer : 0;
    return std::min<uint64_t>(options_.size_cap / 2, 2 * buffers * ::sysconf(_SC_NPROCESSORS_ONLN));
  }

  // Returns why one was left out.
  std::optional<std::string> save_overwrite_channels(const std::string& directory) {
    std::optional<std::string> problem;
    for (auto& [name, channel] : channels_) {
      if (!channel.description().overwrite || channel.session() == nullptr) continue;
      try {
        channel.session()->save_snapshot(directory, room_left());
      } catch (const sys::Error& error) {
        problem = error.what();
      }
    }
    keep_readable(directory);
    return problem;
  }

  void update_all(const std::set<uint64_t>& namespaces) {
    try {
      for (auto& [name, channel] : channels_) channel.update(is_recording(channel), namespaces);
    } catch (const sys::Error& error) {
      note(error.what());
      throw;
    }
    keep_readable(trace_);
  }
  void update_all() { update_all(namespaces_.all()); }

  // Dropping one namespace's rules drops those of the others for a moment, so it waits until none is in use.
  void release_ended() {
    const std::set<uint64_t> ended = namespaces_.ended();
    std::set<uint64_t> living = namespaces_.all();
    for (const uint64_t inode : ended) living.erase(inode);
    if (ended.empty() || (!living.empty() && ended.size() < kMostEndedNamespaces)) return;
    if (!living.empty() && is_active_) note("recording paused while the filters of ended steps were dropped");
    update_all(living);
    namespaces_.release(ended);
  }

  void note(const std::string& problem) {
    if (!counts_.problem) counts_.problem = problem;
  }

  template <typename Step>
  void noting_failure(Step step) {
    try {
      step();
    } catch (const sys::Error& error) {
      note(error.what());
    }
  }

  SessionOptions options_;
  std::string trace_;
  Catalog catalog_;
  Namespaces namespaces_;  // Before the channels, so that it outlives their filters.
  std::map<std::string, JobChannel> channels_;
  Counts counts_{.events_lost = 0};
  bool is_active_ = false;
  bool is_full_ = false;
};

}  // namespace
}  // namespace jobhook::trace::lttng

namespace jobhook::trace {

std::unique_ptr<Recorder> backend::open(const SessionOptions& options) {
  return std::make_unique<lttng::SessionRecorder>(options);
}

}  // namespace jobhook::trace
