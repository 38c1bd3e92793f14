#include "lib/job/watch/schedule.h"

#include <algorithm>
#include <thread>
#include <utility>
#include <vector>
#include "lib/record/log.h"
#include "lib/sys/error.h"

namespace jobhook::job {

void Schedule::add(Duty duty, sys::Instant due, Work work, Sources sources) {
  entries_.at(static_cast<size_t>(duty)) = Entry{due, std::move(work), std::move(sources)};
}

void Schedule::hasten(Duty duty, sys::Instant due) {
  if (auto& entry = entries_.at(static_cast<size_t>(duty)); entry && !entry->has_failed)
    entry->due = std::min(entry->due, due);
}

void Schedule::wait() {
  sys::PollSet set;
  std::vector<Entry*> owners;
  sys::Instant until = kNever;
  for (auto& entry : entries_) {
    if (!entry) continue;
    until = std::min(until, entry->due);
    if (entry->sources && !entry->has_failed) entry->sources(set);
    owners.resize(set.size(), &*entry);
  }
  sys::poll_until(set, std::min(until, sys::now() + 1h));
  for (size_t i = 0; i < set.size(); ++i) {
    if (set[i].revents != 0) owners[i]->due = {};
  }
}

void Schedule::perform(Entry& entry) {
  entry.due = kNever;
  entry.has_failed = false;
  sys::Instant next = kNever;
  entry.has_failed = !record::attempt([&] {
    try {
      next = entry.work();
    } catch (const sys::Error& error) {
      if (!error.is_busy()) throw;
      next = sys::now() + 20ms;
    }
  });
  entry.due = entry.has_failed ? sys::now() + 100ms : std::min(entry.due, next);
}

void Schedule::turn(const std::function<bool()>& is_over) {
  if (!record::attempt([&] { wait(); })) std::this_thread::sleep_for(10ms);
  for (auto& entry : entries_) {
    if (entry && !is_over() && sys::now() >= entry->due) perform(*entry);
  }
}

}  // namespace jobhook::job
