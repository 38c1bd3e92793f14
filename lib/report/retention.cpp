#include "lib/report/retention.h"

#include "lib/sys/error.h"

namespace jobhook::report {
namespace {

// A silent host may only be cut off from the filesystem, with its job still running.
constexpr std::chrono::days kLongestOutage{7};

bool has_expired(const Store& store, const Entry& entry, sys::WallTime cutoff) {
  if (entry.started_at >= cutoff || store.is_live(entry)) return false;
  const auto run = store.read(entry);
  if (!run || !run->ended_at || *run->ended_at >= cutoff) return false;
  return !run->lost || store.is_local(*run) || store.changed_at(entry) + kLongestOutage < sys::wall_time();
}

}  // namespace

Removed remove_older(const Store& store, sys::WallTime cutoff, const Complain& complain) {
  const auto or_complain = [&](const auto& work) {
    try {
      work();
    } catch (const sys::Error& error) {
      complain(error.what());
    }
  };
  Removed removed;
  for (const std::string& folder : store.folders()) {
    std::vector<Entry> entries;
    or_complain([&] { entries = store.entries(folder); });
    for (const Entry& entry : entries) {
      or_complain([&] {
        if (!has_expired(store, entry, cutoff)) return;
        removed.bytes += store.remove(entry);
        ++removed.records;
      });
    }
  }
  return removed;
}

}  // namespace jobhook::report
