#pragma once

#include <optional>
#include <string>

#include "hook/command.h"
#include "lib/record/history.h"

namespace jobhook::hook {

// The flags of `run` and `create` that stand for annotations.
class RequestFlags {
 public:
  void declare_for_job(CLI::App& arguments);
  void declare_for_task(CLI::App& arguments);

  [[nodiscard]] config::Request request() const;
  [[nodiscard]] std::optional<std::string> job() const;
  // Reads the file that --history names, if any.
  [[nodiscard]] std::optional<record::Peaks> history() const;

 private:
  void declare(CLI::App& arguments, const std::string& key, const char* type, const char* description,
               std::string flag = "");

  std::optional<std::string> history_;
  config::Keys keys_;
  config::Keys flags_;  // For each key, the flag that was given, or else the shortest.
};

}  // namespace jobhook::hook
