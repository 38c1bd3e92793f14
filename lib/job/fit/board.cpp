#include "lib/job/fit/board.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <type_traits>

#include "lib/job/usage/observer.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"

namespace jobhook::job {

// It is read and written hundreds of times a second, by one release on one host.
static_assert(std::is_trivially_copyable_v<Board::Posting>);

uint64_t Board::id_of(const std::string& task_id) { return std::hash<std::string>{}(task_id); }

Board::Board(const Run& run) : file_{run.dir().open_file("board", O_RDWR | O_CREAT)} {
  if (!file_) return;
  sys::wait_until(sys::now() + 20ms, [&] { return ::flock(file_.get(), LOCK_EX | LOCK_NB) == 0; });
  const std::string bytes = sys::read_all(file_.get(), "the job's claims");
  postings_.resize(bytes.size() / sizeof(Posting));
  if (!postings_.empty()) std::memcpy(postings_.data(), bytes.data(), postings_.size() * sizeof(Posting));
  std::erase_if(postings_,
                [oldest = sys::now() - 3s](const Posting& posting) { return posting.at < oldest; });
}

void Board::replace(uint64_t task, std::span<const Posting> own) {
  std::erase_if(postings_, [&](const Posting& posting) { return posting.task == task; });
  postings_.insert(postings_.end(), own.begin(), own.end());
}

void Board::save() const {
  const auto size = static_cast<ssize_t>(postings_.size() * sizeof(Posting));
  if (file_ &&
      (::pwrite(file_.get(), postings_.data(), size, 0) != size || ::ftruncate(file_.get(), size) != 0))
    sys::fail_errno("post the job's claims");
}

uint64_t Board::used(const cgroup::Cgroup& job) const {
  uint64_t bytes = job ? read_counters(job, Precision::kRough).value_or(Memory{}).used : 0;
  uint64_t posted = 0;
  for (const Posting& posting : postings_) {
    if (!posting.is_whole) continue;
    posted += posting.claim.used;
    bytes += posting.is_outside ? posting.claim.used : 0;
  }
  // What a claim has given up since it was posted is not yet among what it may take again.
  return std::max(bytes, posted);
}

}  // namespace jobhook::job
