#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lib/job/model/run.h"
#include "lib/job/start/sudo.h"
#include "lib/job/store/context.h"

namespace jobhook::hook {

enum ExitStatus { kSuccess = 0, kFailure = 1, kBadInput = 2, kFindings = 3, kRunFailure = 125 };

// The options that every command takes. Paths are absolute.
struct Options {
  std::string config;
  std::string records;
  std::string user;
  std::span<char*> words;               // The whole command line.
  const job::Caller* caller = nullptr;  // The user who has asked for sudo, whose folder `records` then is.

  [[nodiscard]] job::Context context() const;
  [[nodiscard]] std::optional<job::Reader> reader() const;
  // As arguments, for the hook definitions that jobhook writes.
  [[nodiscard]] std::vector<std::string> for_hooks() const;
};

// What a command does once its arguments are parsed. It returns the exit status.
using Handler = std::function<int(const Options&)>;

// The headings of --help, in order.
enum class Topic { kJobs, kRecords, kSetUp, kHooks };

// Each command's file defines one of these, which adds it to the program.
class Command {
 public:
  // Declares the arguments. It is called only for the command being run: hooks can't afford the others.
  using Declare = Handler (*)(CLI::App& arguments);

  // For a command with no arguments of its own.
  using Plain = int (*)(const Options& options);

  Command(Topic its_topic, const char* its_name, const char* its_summary, Declare its_declare) noexcept;
  Command(Topic its_topic, const char* its_name, const char* its_summary, Plain its_work) noexcept;

  Topic topic;
  const char* name;
  const char* summary;
  Declare declare = nullptr;
  Plain work = nullptr;
  const Command* next;
};

// Runs `work`. A failure becomes a message on standard error, a line in the log and an exit status.
int report_failure(const std::function<int()>& work, std::optional<int> failure_status = {});

int run_command_line(int argc, char** argv);

}  // namespace jobhook::hook
