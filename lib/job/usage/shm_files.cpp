#include "lib/job/usage/shm_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <optional>

#include "lib/cgroup/memory_use.h"
#include "lib/process/descriptors.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

constexpr std::string_view kFolder = "/dev/shm/";
constexpr size_t kMostFollowed = 1000;
constexpr size_t kMostNamed = 20;
// A cgroup's figures can be this far behind.
constexpr uint64_t kTolerance = uint64_t{1} << 20;

std::string path_of(const std::string& name) { return std::string{kFolder} + name; }

// `wanted` is STATX_BTIME or STATX_MTIME. Where there is no time of birth, that of the last change must do.
std::optional<sys::WallTime> time_of(const std::string& name, unsigned wanted) {
  struct statx status {};
  if (::statx(AT_FDCWD, path_of(name).c_str(), AT_SYMLINK_NOFOLLOW, wanted | STATX_MTIME, &status) != 0)
    return std::nullopt;
  const auto& time = (wanted & status.stx_mask & STATX_BTIME) != 0 ? status.stx_btime : status.stx_mtime;
  return sys::WallTime{time.tv_sec * 1s + time.tv_nsec * 1ns};
}

// The entries of the folder that a process has open or mapped, or has a file in.
std::vector<std::string> names_used_by(const process::Stat& member) {
  std::string paths = sys::read_kernel_file(process::live_path(member, "maps")).value_or("");
  for (const process::Descriptor& descriptor : process::descriptors_of(member))
    paths += " " + descriptor.target + "\n";
  std::vector<std::string> names;
  for (std::string_view line : sys::split(paths, "\n")) {
    line.remove_prefix(std::min(line.find('/'), line.size()));
    if (!line.starts_with(kFolder)) continue;
    line.remove_prefix(kFolder.size());
    names.emplace_back(line.substr(0, line.find('/')));
  }
  return names;
}

bool is_about(uint64_t size, uint64_t other) {
  return std::max(size, other) - std::min(size, other) <= kTolerance && size > 2 * kTolerance;
}

}  // namespace

void ShmFiles::find_new() {
  if (time_of("", STATX_MTIME) < listed_at_) return;
  listed_at_ = sys::wall_time() - 20ms;  // A file's times lag by a tick.
  std::map<std::string, Entry> found;
  for (const auto& [name, is_directory] : sys::list_directory(path_of(""))) {
    if (entries_.contains(name)) {
      found.insert(entries_.extract(name));
    } else if (found.size() < kMostFollowed && !name.starts_with("jobhook-") &&
               time_of(name, STATX_BTIME) >= since_) {
      found.emplace(name, Entry{});
    }
  }
  entries_ = std::move(found);
}

void ShmFiles::note_users(const std::function<std::vector<process::Stat>()>& members) {
  find_new();
  bool is_any_unknown = false;
  for (auto& [name, entry] : entries_) {
    if (entry.is_used || entry.searches_left == 0) continue;
    --entry.searches_left;
    is_any_unknown = true;
  }
  for (const process::Stat& member : is_any_unknown ? members() : std::vector<process::Stat>{}) {
    for (const std::string& name : names_used_by(member)) {
      if (entries_.contains(name)) entries_.at(name).is_used = true;
    }
  }
}

std::vector<record::LeftFile> ShmFiles::left(const cgroup::Cgroup& counters) {
  find_new();
  std::vector<record::LeftFile> own;
  std::vector<record::LeftFile> unknown;
  uint64_t own_size = 0;
  uint64_t unknown_size = 0;
  for (const auto& [name, entry] : entries_) {
    const uint64_t size = sys::footprint(path_of(name)).allocated;
    if (size == 0 || (!entry.is_used && size < kTolerance / 16)) continue;
    (entry.is_used ? own : unknown).push_back({sys::valid_utf8(name), size});
    (entry.is_used ? own_size : unknown_size) += size;
  }
  if (const auto use = counters && !unknown.empty() ? cgroup::read_memory(counters) : std::nullopt) {
    const auto explains = [&](const record::LeftFile& file) {
      return is_about(file.size, use->shared - std::min(use->shared, own_size));
    };
    if (explains({.size = unknown_size})) {
      std::ranges::copy_if(unknown, std::back_inserter(own),
                           [](const record::LeftFile& file) { return file.size > kTolerance; });
    } else if (std::ranges::count_if(unknown, explains) == 1) {
      own.push_back(*std::ranges::find_if(unknown, explains));
    }
  }
  std::ranges::stable_sort(own, std::greater{}, &record::LeftFile::size);
  own.resize(std::min(own.size(), kMostNamed));
  return own;
}

}  // namespace jobhook::job
