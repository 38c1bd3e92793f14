#pragma once

#include <optional>
#include <string>

#include "hook/command.h"
#include "lib/report/history.h"
#include "lib/report/table.h"

// What `list` and `usage` share.
namespace jobhook::hook {

// --since and --until.
class Span {
 public:
  void declare(CLI::App& app);
  [[nodiscard]] report::Selection selection() const;

 private:
  std::optional<std::string> since_;
  std::optional<std::string> until_;
};

// Prints its items as they come, one on each line.
class JsonArray {
 public:
  void print(const Json& item);
  void close() const;

 private:
  bool is_empty_ = true;
};

// For standard output: whatever reads a pipe wants whole names.
std::string fitted(report::Table table);

}  // namespace jobhook::hook
