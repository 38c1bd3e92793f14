#include "hook/command.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <new>
#include <optional>
#include <string_view>
#include <utility>

#include "hook/arguments.h"
#include "hook/help.h"
#include "hook/sudo.h"
#include "lib/job/control/jobs.h"
#include "lib/job/control/live.h"
#include "lib/record/log.h"
#include "lib/sys/error.h"
#include "lib/sys/text.h"
#include "lib/sys/user.h"

namespace jobhook::hook {
namespace {

const Command* newest_command = nullptr;

std::vector<const Command*> all_commands() {
  std::vector<const Command*> commands;
  for (const Command* command = newest_command; command != nullptr; command = command->next)
    commands.push_back(command);
  std::ranges::sort(commands, {}, [](const Command* c) {
    return std::pair{c->topic, std::string_view{c->name}};
  });
  return commands;
}

// The first argument that is neither one of the common options nor its value.
std::string_view command_word(std::span<char*> arguments) {
  for (size_t i = 1; i < arguments.size(); ++i) {
    const std::string_view word = arguments[i];
    if (!word.starts_with('-')) return word;
    if (word == "--config" || word == "--records" || word == "--user") ++i;
  }
  return {};
}

void declare_options(CLI::App& app, Options& options) {
  const auto absolute = [](const std::string& path) {
    return path.empty() ? path : std::filesystem::absolute(path).string();
  };
  app.add_option("--config", options.config, "Read the settings from this file")
      ->type_name("FILE")
      ->transform(absolute);
  app.add_option("--records", options.records, "Keep records in this directory")
      ->type_name("DIR")
      ->transform(absolute);
  app.add_option("--user", options.user, "As root, act as this user")->type_name("USER");
}

void list_commands(CLI::App& app) {
  constexpr std::array kHeadings{"Jobs", "Records", "Set-up", "Hooks, which an engine or runtime calls"};
  for (const Command* command : all_commands()) {
    app.add_subcommand(command->name, command->summary)
        ->group(kHeadings.at(static_cast<size_t>(command->topic)));
  }
}

[[noreturn]] void refuse_unknown_command(std::string_view word) {
  std::vector<std::string> names;
  for (const Command* command : all_commands()) names.emplace_back(command->name);
  sys::refuse("{} is not a command{}", sys::quote(word), sys::did_you_mean(word, names));
}

const Command* find_command(std::string_view word) {
  const Command* command = newest_command;
  while (command != nullptr && command->name != word) command = command->next;
  return command;
}

int perform(const Handler& action, const Options& options, std::string_view word) {
  if (!options.user.empty()) sys::become_user(options.user);
  record::open_log(job::log_directory(sys::current_user()), std::string{word});
  try {
    const int status = action(options);
    if (options.caller != nullptr)
      record::attempt([&] { job::copy_records_for(sys::current_user(), options.caller->account().uid); });
    return status;
  } catch (const job::RootsJob& roots) {
    if (!roots.run->by_sudo) throw;
    return repeat_under_sudo(options, roots.run->run);
  }
}

int parse_and_run(std::span<char*> arguments, std::string_view word, const job::Caller* caller) {
  const Command* command = find_command(word);
  // Most hook calls have nothing to parse, and need not pay to set the parser up.
  if (command != nullptr && command->work != nullptr && arguments.size() == 2 && caller == nullptr)
    return perform(command->work, {}, word);
  CLI::App app{"Gives containers the guarantees of a batch job.", "jobhook"};
  app.formatter_fn(help_text);
  Options options{.words = arguments, .caller = caller};
  Handler action;
  declare_options(app, options);
  app.set_version_flag("--version", "jobhook " JOBHOOK_VERSION);
  if (command != nullptr) {
    CLI::App& own = *app.add_subcommand(command->name, command->summary);
    action = command->work != nullptr ? command->work : command->declare(own);
    declare_options(own, options);
  }
  if (!action && !word.empty() && word != "help") refuse_unknown_command(word);
  if (!action) {
    list_commands(app);
    app.footer(
        "A job is containers and commands that share limits and have one report. Its parts\n"
        "are steps, and each container or command is a task in a step. For example:\n"
        "    jobhook run --memory 4G --check -- make integration");
  }
  try {
    if (word == "help") throw CLI::CallForHelp{};
    parse_verbatim(app, arguments);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    sys::refuse("{}; see `jobhook {}{}--help`", error.what(), word, word.empty() ? "" : " ");
  }
  if (!action) {
    fmt::print(stderr, "{}", app.help());
    return kBadInput;
  }
  return perform(action, options, word);
}

}  // namespace

job::Context Options::context() const {
  job::Context loaded = job::Context::load(config, caller != nullptr ? "" : records);
  if (caller != nullptr && !caller->run().empty()) loaded.run = caller->run();
  return loaded;
}

std::optional<job::Reader> Options::reader() const {
  return caller != nullptr ? std::optional{job::Reader{caller->account(), records, true}} : std::nullopt;
}

std::vector<std::string> Options::for_hooks() const {
  std::vector<std::string> arguments;
  if (!config.empty()) arguments.insert(arguments.end(), {"--config", config});
  if (!records.empty()) arguments.insert(arguments.end(), {"--records", records});
  return arguments;
}

Command::Command(Topic its_topic, const char* its_name, const char* its_summary, Declare its_declare) noexcept
    : topic{its_topic},
      name{its_name},
      summary{its_summary},
      declare{its_declare},
      next{std::exchange(newest_command, this)} {}

Command::Command(Topic its_topic, const char* its_name, const char* its_summary, Plain its_work) noexcept
    : Command{its_topic, its_name, its_summary, Declare{}} {
  work = its_work;
}

int report_failure(const std::function<int()>& work, std::optional<int> failure_status) {
  try {
    const int status = work();
    if (std::fflush(stdout) != 0) sys::fail_errno("write to standard output");
    return status;
  } catch (const std::exception& error) {
    const char* cause = dynamic_cast<const std::bad_alloc*>(&error) != nullptr
                            ? "out of memory; raise this process's limit, which `ulimit -v` shows"
                            : error.what();
    const std::string message = fmt::format("jobhook: {}\n", sys::printable(cause));
    std::fputs(message.c_str(), stderr);  // NOLINT(cert-err33-c): the log is the second try.
    record::write_log(record::Severity::kError, cause);
    return failure_status.value_or(dynamic_cast<const sys::Refusal*>(&error) != nullptr ? kBadInput
                                                                                        : kFailure);
  }
}

int run_command_line(int argc, char** argv) {
  std::span arguments{argv, static_cast<size_t>(argc)};
  std::optional<job::Caller> caller;
  if (argc == 3 && std::string_view{argv[1]} == job::kCallerOption)
    arguments = caller.emplace(argv[2]).words();
  const std::string_view word = command_word(arguments);
  // Every other status of `run` is its command's.
  return report_failure([&] { return parse_and_run(arguments, word, caller ? &*caller : nullptr); },
                        word == "run" ? std::optional<int>{kRunFailure} : std::nullopt);
}

}  // namespace jobhook::hook
