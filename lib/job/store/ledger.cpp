#include "lib/job/store/ledger.h"

#include <fcntl.h>

#include <unistd.h>
#include <algorithm>
#include <map>
#include <utility>

#include "lib/job/store/format.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::job {

JOBHOOK_JSON(LedgerTerms, removes, only_beneath, grace, began_at, readers)

namespace {

constexpr const char* kLedgerFile = "ledger";
constexpr const char* kTermsFile = "terms";
constexpr const char* kLedgerLock = "lock";

void append_entry(const sys::Fd& file, const LedgerEntry& entry) {
  if (file) sys::write_all(file.get(), sys::to_text(Json(entry)) + "\n", kLedgerFile);
}

}  // namespace

std::vector<std::string> commands_above(const Run& run, std::optional<std::string> task_id) {
  std::vector<std::string> ids;
  for (; task_id; task_id = run.task(*task_id).value_or(Task{}).parent) ids.push_back(*task_id);
  return ids;
}

Ledger::Ledger(sys::Dir dir, sys::FifoLock lock)
    : dir_{std::move(dir)},
      lock_{std::move(lock)},
      file_{dir_.open_file(kLedgerFile, O_RDWR | O_APPEND | O_CREAT)},
      terms_{sys::state_in<LedgerTerms>(dir_.read(kTermsFile)).value_or(LedgerTerms{})} {}

Ledger Ledger::open(const Run& run, const std::string& task_id, const LedgerTerms& terms) {
  sys::Dir dir = run.home()->ledgers().make_new_child(run.name() + "~" + task_id);
  sys::FifoLock::create(dir, kLedgerLock);
  sys::FifoLock lock = sys::FifoLock::try_lock(dir, kLedgerLock).value();
  dir.write(kTermsFile, sys::to_text(Json(terms)));
  const sys::Fd shared = run.dir().open_file(kLedgerFile, O_WRONLY | O_CREAT);
  if (::linkat(run.dir().fd(), kLedgerFile, dir.fd(), kLedgerFile, 0) != 0)
    sys::fail_errno("create {}", dir.path(kLedgerFile));
  return {std::move(dir), std::move(lock)};
}

std::vector<std::string> Ledger::outstanding(const StateDir& home, const std::optional<std::string>& run) {
  std::vector<std::string> names = home.ledgers().names();
  std::erase_if(names, [&](const std::string& name) {
    const std::string its_run = run_of(name);
    return its_run != run.value_or(its_run) || home.runs().has(its_run);
  });
  return names;
}

bool Ledger::is_open_for(const StateDir& home, const std::string& run) {
  return std::ranges::any_of(home.ledgers().names(),
                             [&](const std::string& name) { return run_of(name) == run; });
}

std::optional<Ledger> Ledger::take_over(const StateDir& home, const std::string& name) {
  auto dir = home.ledgers().child(name);
  auto lock = dir ? sys::FifoLock::try_lock(*dir, kLedgerLock) : std::nullopt;
  if (lock) return Ledger{std::move(*dir), std::move(*lock)};
  // Its maker died before it had made the lock, or its closer after removing that.
  if (dir && !dir->has(kLedgerLock)) home.ledgers().remove_tree(name);
  return std::nullopt;
}

bool Ledger::wait_until_free(const StateDir& home, const std::string& name, sys::Instant deadline) {
  const auto dir = home.ledgers().child(name);
  return !dir || !sys::FifoLock::notify(*dir, kLedgerLock) ||
         sys::FifoLock::wait_until_free(*dir, kLedgerLock, deadline);
}

std::string Ledger::run() const { return run_of(sys::base_name(dir_.path())); }

void Ledger::close(const StateDir& home) const { home.ledgers().remove_tree(sys::base_name(dir_.path())); }

void Ledger::add(const LedgerEntry& entry) const { append_entry(file_, entry); }

void Ledger::add(const Run& run, const LedgerEntry& entry) {
  append_entry(run.dir().open_file(kLedgerFile, O_WRONLY | O_APPEND), entry);
}

std::vector<LedgerEntry> Ledger::entries() const {
  ::lseek(file_.get(), 0, SEEK_SET);
  const std::string text = sys::read_all(file_.get(), kLedgerFile);
  std::map<std::string, size_t> position;
  std::vector<LedgerEntry> entries;
  for (const std::string_view line : sys::split(text, "\n")) {
    const auto later = sys::state_in<LedgerEntry>(std::string{line});
    if (!later) continue;
    const auto [at, is_new] = position.emplace(later->id, entries.size());
    LedgerEntry& entry = is_new ? entries.emplace_back(*later) : entries[at->second];
    if (!later->socket.empty())
      std::tie(entry.socket, entry.account) = std::tie(later->socket, later->account);
    entry.kind = std::max(entry.kind, later->kind);
    entry.is_new |= later->is_new;
    if (later->is_own) entry.is_own = later->is_own;
    if (later->may_run_outside) entry.may_run_outside = later->may_run_outside;
  }
  return entries;
}

}  // namespace jobhook::job
