#pragma once

#include "lib/sys/dir.h"

namespace jobhook::report {

// Whether it is known that only this kernel sets the times of its files.
bool is_on_local_filesystem(const sys::Dir& directory);

// Some names that a reader picked from a job's folder, kept for the next reader while the folder is
// unchanged. Writers know nothing of it: with no lock, none could prove that its own change was the only one.
class FolderIndex {
 public:
  // Make it before listing the folder, so that a change during the listing leaves it stale.
  FolderIndex(const sys::Dir& user, const sys::Dir& folder);

  // It lies next to the folder, which it would otherwise change.
  static std::string file_name(const std::string& folder) { return "." + folder + ".newest"; }

  // Nothing if it is missing, damaged or stale.
  [[nodiscard]] std::optional<std::vector<std::string>> load() const;
  // Does nothing if it can't write, or if the folder's next change might go unnoticed.
  void save(const std::vector<std::string>& names) const;

 private:
  const sys::Dir& user_;
  std::string file_;
  std::optional<std::string> stamp_;  // Nothing if the folder could change and keep it.
};

}  // namespace jobhook::report
