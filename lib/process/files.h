#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "lib/process/stat.h"
#include "lib/sys/fd.h"

namespace jobhook::process {

// The files as another process sees them. A file system can hang, so this finds only what the kernel has
// looked up already, as it has whatever the process has opened. Before Linux 5.12 it finds nothing.
class FileView {
 public:
  explicit FileView(const Stat& stat);
  // For a container that has yet to enter its root and its working directory.
  FileView(pid_t init, const std::string& root, std::string directory);

  [[nodiscard]] bool has(std::string_view path) const { return bool{find(path)}; }
  // The start of a regular file, or nothing.
  [[nodiscard]] std::string read(std::string_view path, size_t most) const;

 private:
  [[nodiscard]] sys::Fd find(std::string_view path) const;

  sys::Fd root_;
  std::string directory_;
};

}  // namespace jobhook::process
