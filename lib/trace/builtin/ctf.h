// Writes the Common Trace Format, version 1.8: a directory with a text file, `metadata`, and binary streams.
#pragma once

#include <unordered_set>

#include "lib/sys/dir.h"
#include "lib/trace/builtin/event_format.h"
#include "lib/trace/protocol.h"

namespace jobhook::trace {

inline constexpr const char* kReachedCap = "it reached its size cap, the `trace_size` setting";

// Which contexts come before an event's fields.
enum Contexts : unsigned { kPid = 1, kTid = 2, kProcname = 4, kStep = 8 };
unsigned contexts_of(const Channel& channel);

struct Event {
  const EventFormat& format;
  std::string_view record;
  uint64_t time = 0;  // CLOCK_MONOTONIC, in nanoseconds.
  pid_t pid = 0;
  pid_t tid = 0;
  std::string_view procname;
  std::string_view step;
};

uint64_t trace_clock();

class CtfTrace {
 public:
  CtfTrace(sys::Dir directory, const std::string& run, uint64_t room);
  CtfTrace(const CtfTrace&) = delete;
  CtfTrace& operator=(const CtfTrace&) = delete;

  // Returns the id of the event with these contexts; nothing if there is no room to describe it.
  std::optional<uint32_t> declare(const EventFormat& format, unsigned contexts);
  // Its files never grow past this many bytes. Events that don't fit are lost.
  void set_room(uint64_t room) { room_ = room; }
  [[nodiscard]] const Counts& counts() const { return counts_; }
  void note_problem(std::string problem);

  // Cuts off what a killed writer left half written, and counts the rest.
  static Counts recover(const sys::Dir& directory);

 private:
  friend class CtfStream;
  struct File {
    sys::Fd fd;
    uint64_t size = 0;
  };

  bool has_room_for(size_t bytes);
  // Writes all of it or none.
  bool write(File& file, uint64_t offset, std::string_view bytes);

  sys::Dir directory_;
  File metadata_;
  std::unordered_set<uint32_t> declared_;
  uint64_t room_;
  uint64_t promised_ = 0;  // To streams, so that each can always tell of its losses.
  uint64_t began_ = trace_clock();
  Counts counts_{.events_written = 0, .events_lost = 0};
};

// One CPU's events of one channel, in packets that each say how many have been lost so far.
class CtfStream {
 public:
  CtfStream(CtfTrace& trace, const std::string& channel, uint32_t cpu);

  void add(const Event& event, unsigned contexts);
  void add_lost(uint64_t count);
  void flush();

 private:
  bool write_packet(std::string& packet, uint32_t events, uint64_t begin, uint64_t end);

  CtfTrace* trace_;
  std::string name_;
  uint32_t cpu_;
  CtfTrace::File file_;
  std::string packet_;
  uint32_t events_ = 0;
  uint64_t first_time_ = 0;
  uint64_t last_time_ = 0;
  uint64_t lost_ = 0;
  uint64_t lost_in_file_ = 0;
  bool ends_in_notice_ = false;  // The last packet has no event, and only tells of a loss.
};

}  // namespace jobhook::trace
