#include "lib/report/store.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <fmt/format.h>
#include <algorithm>
#include <set>

#include "lib/record/writer.h"
#include "lib/report/allocation.h"
#include "lib/report/fold.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/names.h"

namespace jobhook::report {
namespace {

// The longest real line, an end with 1,000 leftovers, is a hundredth of this.
constexpr size_t kLongestLine = size_t{16} << 20;
constexpr std::string_view kEnding = ".jsonl";

// Holds one line at a time, since a record may be far larger than what is kept of it.
class LineReader {
 public:
  LineReader(int fd, std::string path) : fd_{fd}, path_{std::move(path)} {}

  // The next line that has its newline. One that is too long is cut short, and so reads as damaged.
  std::optional<std::string_view> next() {
    line_.clear();
    while (true) {
      const size_t end = unread_.find('\n');
      if (line_.size() < kLongestLine) line_ += unread_.substr(0, end);
      if (end != std::string_view::npos) {
        unread_.remove_prefix(end + 1);
        return line_;
      }
      const ssize_t count = TEMP_FAILURE_RETRY(::read(fd_, buffer_.data(), buffer_.size()));
      if (count < 0) sys::fail_errno("read {}", path_);
      if (count == 0) return std::nullopt;
      unread_ = {buffer_.data(), static_cast<size_t>(count)};
    }
  }

  // What followed the last newline, once `next` has given nothing.
  [[nodiscard]] std::string_view rest() const { return line_; }

 private:
  int fd_;
  std::string path_;
  std::array<char, 16384> buffer_{};
  std::string_view unread_;
  std::string line_;
};

// 20261225T100000120Z-RUN@HOST.jsonl
std::optional<Entry> parse_entry(const std::string& folder, const std::string& file) {
  constexpr size_t kRunAt = 20;
  const size_t at = file.find('@', kRunAt);
  if (at == std::string::npos || !file.ends_with(kEnding)) return std::nullopt;
  std::string stamp = file.substr(0, kRunAt - 1);
  stamp.insert(15, ".").insert(13, ":").insert(11, ":").insert(6, "-").insert(4, "-");
  const auto time = sys::parse_time(stamp);
  if (!time) return std::nullopt;
  return Entry{folder, file, *time, file.substr(kRunAt, at - kRunAt),
               file.substr(at + 1, file.size() - kEnding.size() - at - 1)};
}

std::vector<Entry> parse_entries(const std::string& folder, const std::vector<std::string>& files) {
  std::vector<Entry> found;
  for (const std::string& file : files) {
    if (auto entry = parse_entry(folder, file)) found.push_back(std::move(*entry));
  }
  return found;
}

struct stat status_of(const std::optional<sys::Dir>& parent, const std::string& name) {
  struct stat status {};
  if (parent) ::fstatat(parent->fd(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW);
  return status;
}

sys::WallTime modified(const struct stat& status) {
  constexpr time_t kLatest = time_t{1} << 32;  // The clock's nanoseconds overflow soon after twice this.
  return sys::WallTime{std::chrono::seconds{std::clamp<time_t>(status.st_mtim.tv_sec, 0, kLatest)} +
                       std::chrono::nanoseconds{status.st_mtim.tv_nsec}};
}

}  // namespace

Store::Store(const std::string& records, uid_t uid, Live live) : uid_{uid}, live_{std::move(live)} {
  if (const auto top = sys::Dir::open(records)) directory_ = top->child(record::user_folder(uid));
}

std::optional<sys::Dir> Store::folder(const std::string& name) const {
  return directory_ ? directory_->child(name) : std::nullopt;
}

sys::Fd Store::open(const Entry& entry) const {
  const auto parent = folder(entry.folder);
  return parent ? parent->open_file(entry.file, O_RDONLY) : sys::Fd{};
}

std::string Store::path(const Entry& entry) const {
  return directory_ ? directory_->path(entry.folder + "/" + entry.file) : entry.file;
}

std::vector<std::string> Store::folders() const {
  return directory_ ? directory_->names() : std::vector<std::string>{};
}

std::vector<Entry> Store::entries(const std::string& folder_name) const {
  const auto parent = folder(folder_name);
  return parent ? parse_entries(folder_name, parent->names()) : std::vector<Entry>{};
}

// Names sort by time, so few need to be parsed.
std::vector<Entry> Store::newest_entries(const std::string& folder_name, size_t count) const {
  const auto parent = folder(folder_name);
  const std::vector<std::string> files = parent ? parent->names() : std::vector<std::string>{};
  std::map<std::string_view, std::set<std::string_view>> by_ending;
  for (const std::string& file : files) {
    auto& newest = by_ending[std::string_view{file}.substr(file.rfind('@') + 1)];
    if ((newest.size() == count && file < *newest.begin()) || !parse_entry({}, file)) continue;
    newest.insert(file);
    if (newest.size() > count) newest.erase(newest.begin());
  }
  std::vector<std::string> found;
  for (const auto& [ending, newest] : by_ending) found.insert(found.end(), newest.begin(), newest.end());
  return parse_entries(folder_name, found);
}

// A later record that this host did not note has been copied in, or is another host's.
std::optional<record::LastRun> Store::last_run(const std::string& folder_name,
                                               const std::vector<Entry>& entries) const {
  auto last = live_.last_run ? live_.last_run(folder_name) : std::nullopt;
  const auto is_later = [&](const Entry& entry) {
    return entry.file > last->highest_file && entry.started_at <= sys::wall_time();
  };
  return last && std::ranges::none_of(entries, is_later) ? last : std::nullopt;
}

void Store::mark_last(const std::string& folder_name, std::vector<Entry>& entries) const {
  const auto last = last_run(folder_name, entries);
  auto entry = last ? parse_entry(folder_name, last->file) : std::nullopt;
  if (!entry || !open(*entry)) return;
  std::erase_if(entries, [&](const Entry& other) { return other.file == entry->file; });
  entry->is_last = true;
  entries.push_back(std::move(*entry));
}

std::optional<Doubt> Store::doubt_about_latest(const std::string& folder_name) const {
  std::vector<Entry> newest = newest_entries(folder_name, 2);
  const auto last = last_run(folder_name, newest);
  const auto entry = last ? parse_entry(folder_name, last->file) : std::nullopt;
  if (entry && open(*entry)) return std::nullopt;
  if (entry && last->is_unrecorded)
    return Doubt{"its last run left no record, since it could not start or could not write one", true};
  std::erase_if(newest, [&](const Entry& other) { return other.host != sys::label(live_.host); });
  const auto ahead =
      std::ranges::find_if(newest, [](const Entry& other) { return other.started_at > sys::wall_time(); });
  if (ahead == newest.end() || newest.size() < 2) return std::nullopt;
  return Doubt{fmt::format(
      "its run {} is dated in the future, so which run was the last is not known; name one with --run",
      ahead->run)};
}

sys::WallTime Store::changed_at(const std::string& folder_name) const {
  return modified(status_of(directory_, folder_name));
}

sys::WallTime Store::changed_at(const Entry& entry) const {
  return modified(status_of(folder(entry.folder), entry.file));
}

std::optional<RunRecord> Store::read(const Entry& entry) const {
  const sys::Fd file = open(entry);
  if (!file) return std::nullopt;
  RunRecord outline;
  outline.job = entry.folder;
  outline.id = entry.run;
  outline.uid = uid_;
  outline.host = entry.host;
  outline.started_at = entry.started_at;
  Fold fold{std::move(outline), path(entry), keeps_samples_};
  LineReader lines{file.get(), path(entry)};
  while (const auto line = lines.next()) fold.add_line(*line);

  const auto goes_on = [&] {
    if (is_live(entry)) return true;
    // A job may have a /dev/shm of its own, and so live state that others can't see.
    if (!is_local(fold.so_far()) || is_watched(fold.so_far()))
      return changed_at(entry) + kLongestSilence > sys::wall_time();
    return entry.started_at + 1ms > live_.as_of && entry.started_at <= sys::wall_time();
  };
  const bool is_being_written = !fold.so_far().ended_at && goes_on();
  // Half a line may be a write in progress.
  if (!is_being_written || Json::accept(lines.rest())) fold.add_line(lines.rest());
  if (is_live(entry)) {
    for (const Json& event : live_.usage.at(entry.run)) fold.add_event(event);
  }
  return std::move(fold).finish(is_being_written);
}

std::optional<record::Launcher> Store::launcher(const Entry& entry) const {
  const sys::Fd file = open(entry);
  if (!file) return std::nullopt;
  Fold fold{{}, path(entry), false};
  LineReader lines{file.get(), path(entry)};
  fold.add_line(lines.next().value_or(""));
  return fold.so_far().launcher;
}

uint64_t Store::remove(const Entry& entry) const {
  const auto parent = folder(entry.folder);
  if (!directory_ || !parent) return 0;
  const std::string trace = record::trace_beside(entry.file);
  const uint64_t size =
      sys::footprint(parent->fd(), entry.file).length + sys::footprint(parent->fd(), trace).length;
  // First, since nothing would find a trace that had lost its record.
  parent->remove_tree(trace);
  parent->remove(entry.file);
  // Release 0.1.0 kept an index beside a large folder.
  if (directory_->remove_if_empty(entry.folder)) directory_->remove("." + entry.folder + ".newest");
  return size;
}

}  // namespace jobhook::report
