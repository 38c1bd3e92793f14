#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lib/cgroup/path.h"
#include "lib/sys/fd.h"

namespace jobhook::cgroup {

// An open cgroup. Its files are reached through its directory's descriptor, so a later cgroup with the same
// path can't be taken for it. v1 has a dozen hierarchies, so each is opened when it is first used.
// Copies share the descriptors.
class Cgroup {
 public:
  Cgroup() = default;
  explicit Cgroup(Path path) : path_{std::move(path)} {}
  static Cgroup at(const std::string& path) { return Cgroup{Path::at(path)}; }

  // For one that is read again and again. If descriptors are plentiful, each file then keeps one, and a read
  // takes one system call.
  Cgroup& keep_files_open();

  explicit operator bool() const { return bool{path_}; }
  [[nodiscard]] const Path& path() const { return path_; }
  [[nodiscard]] bool exists() const { return has("memory", "cgroup.procs"); }
  // Tells it from a later cgroup with the same path, for a process that has yet to open it.
  [[nodiscard]] std::optional<uint64_t> inode() const;

  // The names of its children, and of it and all beneath it, parents first: ".", "./a", "./a/b".
  [[nodiscard]] std::vector<std::string> children(std::string_view controller = "memory",
                                                  const std::string& beneath = ".") const;
  [[nodiscard]] std::vector<std::string> subtree(std::string_view controller = "memory") const;

  // Where no controller is given, it is the start of the file's name. A read gives nothing if the file is
  // gone.
  [[nodiscard]] bool has(std::string_view controller, const std::string& name) const;
  [[nodiscard]] sys::Fd open(const std::string& name) const;
  [[nodiscard]] std::optional<std::string> read(std::string_view controller, const std::string& name) const;
  [[nodiscard]] std::optional<std::string> read(const std::string& name) const;
  [[nodiscard]] std::optional<uint64_t> read_number(const std::string& name) const;
  [[nodiscard]] std::optional<uint64_t> read_keyed(const std::string& name, std::string_view key) const;
  // Returns 0 or the errno.
  int try_write(std::string_view controller, const std::string& name,
                std::string_view value) const;  // NOLINT(*-use-nodiscard)
  void write(const std::string& name, std::string_view value) const;

 private:
  // -1, with errno, if it can't be opened.
  [[nodiscard]] int directory(std::string_view controller) const;

  struct Opened {
    std::map<std::string, sys::Fd> directories;
    std::map<std::string, sys::Fd> files;
    bool keeps_files = false;
    std::string only_child;  // The last that was seen, which is likely to be there still.
  };

  Path path_;
  std::shared_ptr<Opened> opened_ = std::make_shared<Opened>();
};

}  // namespace jobhook::cgroup
