#include "lib/report/history.h"

#include <fmt/format.h>

#include "lib/report/allocation.h"
#include "lib/sys/error.h"
#include "lib/sys/names.h"
#include "lib/sys/text.h"

namespace jobhook::report {
namespace {

// The latest time, by its own clock, at which a run may have been going on.
sys::WallTime reach(const RunRecord& run) {
  return run.ended_at.value_or(run.last_event_at + kLongestSilence);
}

// A job's place in the queue of all runs.
struct Waiting {
  sys::WallTime start;  // Of its next run or, until the folder has been listed, the latest that could be.
  std::string folder;
  std::optional<History> history;
};

}  // namespace

History::History(const Store& store, std::vector<Entry> entries) : store_{&store} {
  std::ranges::sort(entries, {},
                    [](const Entry& entry) { return std::tie(entry.host, entry.is_last, entry.file); });
  for (Entry& entry : entries) {
    if (hosts_.empty() || hosts_.back().entries.back().host != entry.host) hosts_.emplace_back();
    hosts_.back().entries.push_back(std::move(entry));
  }
}

size_t History::newest_host() const {
  const auto start = [](const Host& host) {
    return host.entries.empty() ? sys::WallTime::min() : host.entries.back().started_at;
  };
  return std::ranges::max_element(hosts_, {}, start) - hosts_.begin();
}

std::optional<sys::WallTime> History::next_start() const {
  if (hosts_.empty()) return std::nullopt;
  const auto& entries = hosts_[newest_host()].entries;
  return entries.empty() ? std::nullopt : std::optional{entries.back().started_at};
}

std::optional<RunRecord> History::pop_record(Host& host) {
  const Entry entry = std::move(host.entries.back());
  host.entries.pop_back();
  if (!host.newest) return store_->read(entry);
  const auto run = std::move(host.newest);
  return std::move(*run);
}

std::optional<RunRecord> History::pop(Host& host) {
  auto newest = pop_record(host);
  if (!newest || !is_allocation(*newest)) return newest;
  std::vector<RunRecord> runs;
  runs.push_back(std::move(*newest));
  while (!host.entries.empty()) {
    const auto launcher = store_->launcher(host.entries.back());
    if (!launcher || !is_same_try(*launcher, *runs.back().launcher)) break;
    if (auto earlier = pop_record(host)) runs.push_back(std::move(*earlier));
  }
  return combine(std::move(runs));
}

bool History::newest_belongs_to(Host& host, const RunRecord& run) {
  const Entry& entry = host.entries.back();
  if (run.launcher) {
    const auto launcher = host.newest ? host.newest->launcher : store_->launcher(entry);
    if (launcher) return is_same_try(*launcher, *run.launcher);
  }
  if (!host.newest) {
    if (store_->changed_at(entry) + kLongestSilence + kClockSkew < run.started_at) return false;
    if (auto read = store_->read(entry)) host.newest = std::make_unique<RunRecord>(std::move(*read));
  }
  // It started no later than `run` did.
  return host.newest && reach(*host.newest) + kClockSkew >= run.started_at;
}

std::optional<RunRecord> History::take() {
  if (!next_start()) return std::nullopt;
  Host& first = hosts_[newest_host()];
  auto newest = pop(first);
  if (!newest) return std::nullopt;
  std::vector<RunRecord> parts;
  parts.push_back(std::move(*newest));
  // A host's own order is right whatever its clock says, so its newest run is the only candidate.
  for (Host& host : hosts_) {
    if (&host == &first || host.entries.empty()) continue;
    try {
      if (!newest_belongs_to(host, parts.front())) continue;
      if (auto part = pop(host)) parts.push_back(std::move(*part));
    } catch (const sys::Error& error) {
      parts.front().warnings.push_back(
          fmt::format("a record that may be part of this run was left out: {}", error.what()));
    }
  }
  RunRecord run = merge(std::move(parts));
  if (is_allocation(run)) complete_allocation(run);
  return run;
}

std::vector<RunRecord> find_runs(const Store& store, const std::string& job,
                                 const std::optional<std::string>& id, size_t count) {
  // An allocation is made of any number of records.
  const bool is_slurms = job.starts_with(kSlurmPrefix);
  std::vector<Entry> entries =
      id || is_slurms ? store.entries(sys::label(job)) : store.newest_entries(sys::label(job), count);
  if (!id) store.mark_last(sys::label(job), entries);
  std::optional<Entry> own;
  if (id) {
    const auto wanted = std::ranges::find(entries, *id, &Entry::run);
    if (wanted == entries.end()) return {};
    own = *wanted;
    if (!is_slurms && std::ranges::count(entries, own->host, &Entry::host) == std::ssize(entries))
      std::erase_if(entries, [&](const Entry& entry) { return entry.file > own->file; });
  }
  std::vector<RunRecord> runs;
  History history{store, std::move(entries)};
  while (runs.empty() && history.next_start()) {
    auto run = history.take();
    if (run && (!id || std::ranges::count(run->hosts(), *id, &RunRecord::id) > 0))
      runs.push_back(std::move(*run));
  }
  // It is a later part of an allocation.
  if (auto part = runs.empty() && own ? store.read(*own) : std::nullopt) runs.push_back(std::move(*part));
  try {
    while (runs.size() < count && history.next_start()) {
      if (auto run = history.take()) runs.push_back(std::move(*run));
    }
  } catch (const sys::Error&) {
    // The run that was asked for is none the worse for an earlier one that can't be read.
  }
  return runs;
}

std::optional<RunRecord> find_run(const Store& store, const std::string& job,
                                  const std::optional<std::string>& id) {
  std::vector<RunRecord> runs = find_runs(store, job, id, 1);
  return runs.empty() ? std::nullopt : std::optional{std::move(runs.front())};
}

void each_run(const Store& store, const Selection& selection, const Complain& complain,
              const std::function<bool(RunRecord)>& visit) {
  std::vector<Waiting> queue;
  if (selection.job) {
    queue.push_back({sys::WallTime::max(), sys::label(*selection.job)});
  } else {
    for (std::string& folder : store.folders()) {
      queue.push_back({store.changed_at(folder) + kClockSkew, std::move(folder)});
    }
  }
  std::ranges::make_heap(queue, {}, &Waiting::start);
  while (!queue.empty() && queue.front().start >= selection.since) {
    std::ranges::pop_heap(queue, {}, &Waiting::start);
    Waiting& next = queue.back();
    std::optional<RunRecord> run;
    try {
      if (next.history) {
        run = next.history->take();
      } else {
        std::vector<Entry> entries = store.entries(next.folder);
        std::erase_if(entries, [&](const Entry& entry) { return entry.started_at > selection.until; });
        next.history.emplace(store, std::move(entries));
      }
    } catch (const sys::Error& error) {
      complain(error.what());
    }
    const bool is_done = !next.history || (run && selection.latest_of_each_job);
    if (const auto start = is_done ? std::nullopt : next.history->next_start()) {
      next.start = *start;
      std::ranges::push_heap(queue, {}, &Waiting::start);
    } else {
      queue.pop_back();
    }
    if (run && !visit(std::move(*run))) return;
  }
}

std::string job_with_alias(const Store& store, const std::string& name) {
  if (!name.starts_with(kSlurmPrefix) || !sys::contains(name, "_") ||
      !store.entries(sys::label(name)).empty())
    return name;
  for (const std::string& folder : store.folders()) {
    const auto entries = folder.starts_with(kSlurmPrefix) ? store.entries(folder) : std::vector<Entry>{};
    const auto launcher = entries.empty() ? std::nullopt : store.launcher(entries.front());
    if (launcher && launcher->alias == name.substr(kSlurmPrefix.size())) return folder;
  }
  return name;
}

std::vector<std::string> members_of_array(const Store& store, const std::string& name) {
  const auto number_in = [](const std::string& job) {
    return job.starts_with(kSlurmPrefix) ? sys::to_number<uint64_t>(job.substr(kSlurmPrefix.size()))
                                         : std::nullopt;
  };
  const auto id = number_in(name);
  const auto is_member = [&](const std::string& folder) {
    const auto entries = store.newest_entries(folder);
    const auto launcher = entries.empty() ? std::nullopt : store.launcher(entries.front());
    return launcher && launcher->alias.value_or("").starts_with(fmt::format("{}_", *id));
  };
  std::vector<std::string> members;
  // The member that starts last has the array's own id.
  if (!id || (!store.newest_entries(name).empty() && !is_member(name))) return members;
  for (std::string& folder : store.folders()) {
    if (number_in(folder) >= id && is_member(folder)) members.push_back(std::move(folder));
  }
  return members;
}

std::vector<RunRecord> steps_asked_by(const Store& store, const RunRecord& run) {
  std::vector<RunRecord> steps;
  if (!run.launcher) return steps;
  for (const Entry& entry : store.entries(sys::label(std::string{kSlurmPrefix} + run.launcher->job))) {
    auto step = entry.started_at + kClockSkew >= run.started_at ? store.read(entry) : std::nullopt;
    const TaskRecord* task = step && !step->steps.empty() ? step->steps.front().watched() : nullptr;
    if (task != nullptr && task->start.watched->asked_by == run.id) steps.push_back(std::move(*step));
  }
  return steps;
}

std::string suggest_job(const Store& store, const std::string& job) {
  // A folder has its job's name unless that needed a hash, which would swamp the comparison.
  const auto stem = [](const std::string& label) { return label.substr(0, label.rfind("__")); };
  const auto without_digits = [](std::string text) {
    std::erase_if(text, sys::is_digit);
    return text;
  };
  std::vector<std::string> folders = store.folders();
  // Another number is another job.
  std::erase_if(folders,
                [&](const std::string& folder) { return without_digits(folder) == without_digits(job); });
  std::vector<std::string> stems;
  std::ranges::transform(folders, std::back_inserter(stems), stem);
  const std::string nearest = sys::did_you_mean(stem(sys::label(job)), stems);
  std::vector<std::string> names;
  for (size_t i = 0; i < folders.size(); ++i) {
    if (!nearest.ends_with(sys::quote(stems[i]) + "?")) continue;
    try {
      if (const auto run = History{store, store.newest_entries(folders[i])}.take()) names.push_back(run->job);
    } catch (const sys::Error&) {
      // A name whose record can't be read would be no help.
    }
  }
  return sys::did_you_mean(job, names);
}

}  // namespace jobhook::report
