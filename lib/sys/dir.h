#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lib/sys/fd.h"

namespace jobhook::sys {

// An open directory. Names are single components, and no link among them is followed.
class Dir {
 public:
  // The path is the administrator's choice, so links in it are followed.
  static std::optional<Dir> open(const std::string& path);
  static Dir make(const std::string& path);  // With its parents; new ones are private.

  // A child must belong to this user and be closed to others' writes.
  [[nodiscard]] std::optional<Dir> child(const std::string& name) const;
  [[nodiscard]] Dir make_child(const std::string& name) const;
  // In a private directory, for a name that nothing has yet.
  [[nodiscard]] Dir make_new_child(const std::string& name) const;

  // Empty if there is no such file, or no reader of a FIFO opened for writing. Never blocks.
  [[nodiscard]] Fd open_file(const std::string& name, int flags) const;
  [[nodiscard]] std::optional<std::string> read(const std::string& name) const;
  // Readers see the old text or the new. Writers of one name must take turns.
  void write(const std::string& name, std::string_view text) const;
  // The same for text that may end in blanks. If the file system is full, it overwrites the file in the
  // blocks that it has, and for that instant a reader can see a mix.
  void write_padded(const std::string& name, std::string text) const;
  void remove(const std::string& name) const;
  void remove_tree(const std::string& name) const;
  // Returns whether the directory is gone, which it is not while it has entries.
  [[nodiscard]] bool remove_if_empty(const std::string& name) const;
  [[nodiscard]] bool has(const std::string& name) const;
  [[nodiscard]] std::vector<std::string> names() const;

  [[nodiscard]] int fd() const { return fd_.get(); }
  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string path(std::string_view name) const { return path_ + "/" + std::string{name}; }

 private:
  Dir(Fd fd, std::string path, bool is_private = false)
      : fd_{std::move(fd)}, is_private_{is_private}, path_{std::move(path)} {}

  Fd fd_;
  bool is_private_ = false;  // Known to be this user's, and shut to all others.
  std::string path_;
};

}  // namespace jobhook::sys
