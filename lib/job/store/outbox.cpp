#include "lib/job/store/outbox.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "lib/job/store/last_runs.h"
#include "lib/record/log.h"
#include "lib/sys/child.h"
#include "lib/sys/clock.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/names.h"
#include "lib/sys/text.h"

namespace jobhook::job {

JOBHOOK_JSON(Delivery, run, location, lines)

namespace {

constexpr sys::Duration kWritePatience = 500ms;

// Entries sort by time.
std::string entry_name(sys::Instant time) {
  return fmt::format("{:020}-{}", time.time_since_epoch().count(), ::getpid());
}

void deliver(const StateDir& home, const Delivery& delivery, sys::Fd& file, bool may_be_written = false) {
  const bool is_written = record::attempt([&] {
    if (!may_be_written || !record::ends_with(delivery.location, delivery.lines))
      record::append(delivery.location, delivery.lines, file);
  });
  if (is_written) return;
  note_unrecorded(home, delivery.location);
  record::attempt([&] {
    if (const auto run = home.runs().child(delivery.run)) run->write(kIncomplete, "");
  });
}

void empty_outbox(const sys::User& user, const std::string& name) {
  const auto home = StateDir::make(user);
  const sys::Dir outbox = home->outboxes().make_child(name);
  const sys::Lock lock = home->lock_outbox(name);
  for (auto entries = outbox.names(); !entries.empty(); entries = outbox.names()) {
    std::ranges::sort(entries);
    for (const std::string& entry : entries) {
      // The new name tells a successor that this may have been written.
      const std::string begun = entry.ends_with('~') ? entry : entry + "~";
      const auto delivery = sys::state_in<Delivery>(outbox.read(entry));
      if (::renameat(outbox.fd(), entry.c_str(), outbox.fd(), begun.c_str()) != 0)
        sys::fail_errno("rename {}", outbox.path(entry));
      if (sys::Fd file; delivery) deliver(*home, *delivery, file, entry == begun);
      outbox.remove(begun);
    }
  }
}

}  // namespace

void send_to_record(const StateDir& home, const Delivery& delivery, sys::Fd& file) {
  if (!sys::can_hang(delivery.location.records)) return deliver(home, delivery, file);
  file = {};
  // One for each folder, so that one that hangs keeps nothing from the others.
  const std::string name = fmt::format("{:016x}", sys::stable_hash(delivery.location.records));
  bool is_hanging = false;
  try {
    const sys::Dir outbox = home.outboxes().make_child(name);
    const std::string overdue = entry_name(sys::now() - kWritePatience);
    is_hanging =
        std::ranges::any_of(outbox.names(), [&](const std::string& entry) { return entry < overdue; });
    outbox.write(entry_name(sys::now()), sys::to_text(Json(delivery)));
  } catch (const sys::Error&) {
    // The live state is full, so the writer keeps them in its memory.
    record::attempt([&] {
      sys::run_without_hanging(kWritePatience,
                               [&] { deliver(*StateDir::make(home.user()), delivery, file); });
    });
    return;
  }
  record::attempt([&] {
    sys::run_without_hanging(is_hanging ? 0ms : kWritePatience, [&] { empty_outbox(home.user(), name); });
  });
}

void flush_outboxes(const StateDir& home) {
  const sys::Dir& outboxes = home.outboxes();
  for (const std::string& name : outboxes.names()) {
    const sys::Dir outbox = outboxes.make_child(name);
    for (const auto& entry : sys::list_directory(outbox.fd(), ".")) {
      // A draft whose writer was killed.
      const auto writer = sys::to_number<pid_t>(entry.name.substr(entry.name.find('-') + 1));
      if (entry.name.starts_with('.') && writer && !sys::exists(fmt::format("/proc/{}", *writer)))
        outbox.remove(entry.name);
    }
    if (!outbox.names().empty()) sys::run_without_hanging(5s, [&] { empty_outbox(home.user(), name); });
  }
}

}  // namespace jobhook::job
