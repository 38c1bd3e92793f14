#include "lib/trace/builtin/perf_recorder.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "lib/sys/error.h"
#include "lib/sys/numbers.h"

namespace jobhook::trace {

PerfRecorder::PerfRecorder(const SessionOptions& options)
    : options_{options},
      directory_{sys::Dir::make(options.directory)},
      trace_{directory_.make_child(kTraceName), options.name, options.size_cap} {}

const EventFormat& PerfRecorder::format_of(const std::string& event) {
  if (const auto known = tracepoints_.find(event); known != tracepoints_.end()) return known->second.format;
  Tracepoint tracepoint{{event, tracefs_.format_of(event)}};
  tracepoint.anchor = open_for_this_thread(tracepoint_attributes(tracepoint.format.id(), false));
  if (!tracepoint.anchor) fail_to_open(event);
  return tracepoints_.emplace(event, std::move(tracepoint)).first->second.format;
}

void PerfRecorder::open_events(PerfChannel& channel, const Channel& wanted) {
  for (const std::string& event : wanted.events) {
    const EventFormat& format = format_of(event);
    trace_.declare(format, contexts_of(wanted));
    for (const FollowedCgroup& cgroup : cgroups_) channel.open(format, cgroup);
    drain();  // Hundreds of events take long enough to fill a ring.
  }
}

void PerfRecorder::follow(const Scope& scope) {
  FollowedCgroup cgroup{
      .directory = sys::Fd{::open(scope.cgroup.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)},
      .step = scope.step};
  struct stat status {};
  if (!cgroup.directory && errno == ENOENT) return;
  if (!cgroup.directory || ::fstat(cgroup.directory.get(), &status) != 0)
    sys::fail_errno("open {}", scope.cgroup);
  cgroup.inode = status.st_ino;
  if (std::ranges::count(cgroups_, cgroup.inode, &FollowedCgroup::inode) > 0) return;
  try {
    cgroup.name_events = names_.follow(cgroup.directory, scope.cgroup);
  } catch (const sys::Error&) {
    if (cgroup.exists()) throw;
    return;
  }
  cgroups_.push_back(std::move(cgroup));
  for (PerfChannel& channel : channels_) open_events(channel, channel.options());
}

void PerfRecorder::apply(const Channel& channel) {
  drain();
  auto own =
      std::ranges::find(channels_, channel.name, [](const PerfChannel& each) { return each.options().name; });
  if (own == channels_.end()) {
    for (const std::string& event : channel.events) format_of(event);  // A refusal must leave no channel.
    Channel empty = channel;
    empty.events.clear();
    own = channels_.emplace(channels_.end(), empty, cpus_, trace_, names_);
    share_room();
  }
  const auto close_others = [&] {
    own->close_if([&](const std::string& event, uint64_t) {
      return !std::ranges::binary_search(own->options().events, event);
    });
  };
  try {
    open_events(*own, channel);
  } catch (const sys::Error&) {
    close_others();
    throw;
  }
  own->set_options(channel);
  close_others();
  own->set_active(is_active_);
}

void PerfRecorder::set_active(bool is_active) {
  is_active_ = is_active;
  for (PerfChannel& channel : channels_) channel.set_active(is_active);
}

std::vector<int> PerfRecorder::descriptors() const {
  std::vector<int> all;
  const auto add = [&](const std::vector<Ring>& rings) {
    for (const Ring& ring : rings) all.push_back(ring.fd());
  };
  add(names_.rings());
  for (const PerfChannel& channel : channels_) {
    if (!channel.options().overwrite) add(channel.rings());
  }
  return all;
}

void PerfRecorder::drain() {
  names_.catch_up();
  for (PerfChannel& channel : channels_) channel.drain();
}

void PerfRecorder::tick() {
  std::erase_if(cgroups_, [&](const FollowedCgroup& cgroup) {
    if (cgroup.exists()) return false;
    for (PerfChannel& channel : channels_)
      channel.close_if([&](const std::string&, uint64_t inode) { return inode == cgroup.inode; });
    return true;
  });
  drain();
  for (PerfChannel& channel : channels_) channel.flush();
}

void PerfRecorder::flush() {
  drain();
  for (PerfChannel& channel : channels_) {
    channel.count_losses();
    channel.flush();
  }
}

uint64_t PerfRecorder::room_left() const {
  return sys::minus(options_.size_cap, snapshot_bytes_ + trace_.counts().bytes);
}

// The discard channels must leave the flight recorder room for a snapshot.
void PerfRecorder::share_room() {
  uint64_t buffers = 0;
  for (const PerfChannel& channel : channels_)
    buffers += channel.options().overwrite ? channel.options().buffer * cpus_.size() : 0;
  const uint64_t room = sys::minus(options_.size_cap, snapshot_bytes_);
  trace_.set_room(room - std::min(room / 2, 2 * buffers));
}

void PerfRecorder::save_overwrite_channels(CtfTrace& trace) {
  uint64_t buffered = 1;
  for (const PerfChannel& channel : channels_) buffered += channel.buffered();
  // An event is seldom larger in CTF than in the ring, so the newest are those that fit.
  const double part = static_cast<double>(room_left()) / static_cast<double>(buffered);
  for (PerfChannel& channel : channels_) {
    if (channel.options().overwrite) channel.save(trace, part);
    drain();
  }
}

Counts PerfRecorder::snapshot(const std::string& name) {
  constexpr uint64_t kSmallestSnapshot = uint64_t{64} << 10;
  if (room_left() < kSmallestSnapshot) {
    trace_.note_problem(kNoRoomForSnapshot);
    refuse_snapshot();
  }
  CtfTrace snapshot{directory_.make_child(name), options_.name, room_left()};
  save_overwrite_channels(snapshot);
  snapshot_bytes_ += snapshot.counts().bytes;
  share_room();
  return snapshot.counts();
}

void PerfRecorder::close() {
  set_active(false);
  flush();
  trace_.set_room(trace_.counts().bytes + room_left());
  save_overwrite_channels(trace_);
}

}  // namespace jobhook::trace
