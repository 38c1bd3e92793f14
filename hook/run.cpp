#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "hook/records.h"
#include "hook/report_files.h"
#include "hook/request_flags.h"
#include "hook/sudo.h"
#include "lib/job/control/live.h"
#include "lib/job/start/host_command.h"
#include "lib/job/start/run_as.h"
#include "lib/job/store/last_runs.h"
#include "lib/process/process.h"
#include "lib/record/log.h"
#include "lib/record/masking.h"
#include "lib/report/allocation.h"
#include "lib/report/findings.h"
#include "lib/report/fold.h"
#include "lib/report/scope.h"
#include "lib/report/words.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/names.h"
#include "lib/sys/text.h"

namespace jobhook::hook {
namespace {

struct RunArguments {
  RequestFlags flags;
  std::string run;
  bool check = false;
  bool quiet = false;
  std::string engine_socket = "auto";
  bool removes = false;
  std::string run_as;
  bool sudo = false;
  CheckFlags criteria;
  std::vector<std::string> reports;
  std::vector<std::string> command;
};

std::string shell_word(const std::string& text) {
  if (sys::label(text) == text) return text;
  std::string quoted = "'";
  for (const char c : text) quoted += c == '\'' ? "'\\''" : std::string(1, c);
  return quoted + "'";
}

void tell_of_thrashing(const job::ThrashingNotice& notice) {
  const std::string subject = notice.step ? "Step " + *notice.step : "The job";
  fmt::print(stderr,
             "jobhook: {} is at its {} memory limit, and has had to read {} again in the last {}. It would "
             "be faster with more.\n",
             sys::printable(subject), report::size_text(notice.limit), report::size_text(notice.reread),
             report::duration_text(sys::seconds(notice.duration)));
}

void tell_of_waiting(const std::string& job) {
  fmt::print(stderr, "jobhook: waiting for room in job {}.\n", sys::printable(job));
}

std::string report_command(const Options& options, const job::CommandResult& result) {
  std::string command = "jobhook report";
  for (const std::string& word : options.for_hooks())
    command += " " + (word.starts_with("--") ? word : shell_word(word));
  if (result.is_one_of_several) command += " --run " + result.run;
  return fmt::format("{} {}{}", command, result.job.starts_with('-') ? "-- " : "", shell_word(result.job));
}

// `has_told`: the check has printed the findings already.
void tell_what_happened(const Options& options, const job::CommandResult& result, bool has_told) {
  report::Fold fold{{}, "", false};
  for (const Json& event : result.findings) fold.add_event(event);
  report::RunRecord run = report::narrowed(std::move(fold).finish(true), result.scope);
  report::Sentences findings = report::findings(run);
  // Only the check can tell whether Slurm's watchers have seen those steps.
  report::forget_sruns(run);
  if (findings.empty()) findings = report::escapes(run);
  report::Sentences told;
  if (!has_told && !findings.empty()) told.push_back(findings.front());
  if (const auto reason = result.cut_short_by;
      reason && (findings.empty() ||
                 (reason != record::StopReason::kTimeout && reason != record::StopReason::kOutOfMemory)))
    told.push_back(fmt::format("The command was stopped {}.", report::stop_text(*reason)));
  if (!has_told) std::ranges::copy(report::leftovers(run), std::back_inserter(told));
  if (!has_told && std::ranges::any_of(run.tasks(), [](const report::TaskRecord* task) {
        return task->end && task->end->leftover_count > 0;
      }))
    told.emplace_back("What was left has been killed.");
  std::ranges::copy(report::stops_beneath(run), std::back_inserter(told));
  if (told.empty() && findings.empty()) return;
  told = report::without_repeats(std::move(told));
  told.push_back(fmt::format("See `{}`.", report_command(options, result)));
  fmt::print(stderr, "jobhook: {}\n", sys::printable(fmt::format("{}", fmt::join(told, " "))));
}

// As timeout(1) and a shell would have it.
int exit_code_of(const job::CommandResult& result) {
  constexpr int kTimedOut = 124;
  if (result.wait_status != 0 || !result.cut_short_by) return process::exit_code(result.wait_status);
  return result.cut_short_by == record::StopReason::kTimeout ? kTimedOut : 128 + SIGTERM;
}

void tell_if_unrecorded(const job::Context& context, const record::Location& record) {
  std::optional<record::LastRun> last;
  record::attempt([&] { last = job::last_run(context, record.folder); });
  if (!last || last->file != record.file || !last->is_unrecorded) return;
  print_warning(fmt::format("cannot write the job's record in {}; name another folder with --records",
                            sys::quote(record.records)));
}

std::optional<job::Reader> reader_of(const Options& options, const RunArguments& given) {
  if (options.caller != nullptr) {
    if (!given.run_as.empty()) sys::refuse("--sudo runs the command as you; leave out --run-as");
    sys::take_groups_of(options.caller->account());
    return options.reader();
  }
  const auto account =
      given.run_as.empty() ? std::nullopt : job::prepare_to_run_as(std::string{sys::trim(given.run_as)});
  return account ? std::optional{job::Reader{*account}} : std::nullopt;
}

void write_reports(const Options& options, const job::CommandResult& result,
                   const std::vector<ReportFile>& files, const std::optional<sys::Account>& account) {
  try {
    std::optional<report::RunRecord> own;
    if (is_slurm_job(result.job)) {
      report::Store store = settled_store(options.context(), result.job);
      store.keep_samples();
      own = own_part(store, result.job, result.run);
    }
    const report::RunRecord run =
        own ? *own : run_to_report(options.context(), result.job, result.run, true, true);
    const sys::ActingAs commands_user{account};
    if (options.caller != nullptr) ::umask(options.caller->umask());
    for (const ReportFile& file : files) file.write(run);
  } catch (const std::exception& error) {
    print_warning(fmt::format("the report was not written: {}", error.what()));
  }
}

job::EngineOptions engine_options(const RunArguments& given, const std::optional<sys::Account>& account) {
  using Socket = job::EngineOptions::Socket;
  const std::map<std::string, Socket> sockets{
      {"auto", Socket::kAuto}, {"podman", Socket::kService}, {"off", Socket::kOff}};
  const auto socket = sockets.find(sys::lower(sys::trim(given.engine_socket)));
  if (socket == sockets.end())
    sys::refuse("--engine-socket: {} is not known; use auto, podman or off", sys::quote(given.engine_socket));
  return {socket->second, given.removes, account};
}

// Unless it gets as far as the job, `check` must not take the run before for this one.
class PendingStart {
 public:
  PendingStart(const job::Context& context, std::optional<std::string> job)
      : context_{context}, job_{std::move(job)} {}
  PendingStart(const PendingStart&) = delete;
  PendingStart& operator=(const PendingStart&) = delete;
  ~PendingStart() {
    if (job_) job::note_failed_start(context_, *job_);
  }

  void hand_over() { job_.reset(); }

 private:
  const job::Context& context_;
  std::optional<std::string> job_;
};

int run_command(const Options& options, const RunArguments& given) {
  const job::Context context = options.context();
  PendingStart start{context, given.flags.job()};
  config::Request request = given.flags.request();
  if (!context.user.is_root() &&
      (given.sudo || joins_roots_run(context, request.job, request.step || !given.run.empty()))) {
    // Root's run takes the place of this note.
    if (request.job && job::roots_runs(context.user, request.job).empty())
      job::note_failed_start(context, *request.job);
    start.hand_over();
    return repeat_under_sudo(options, "", true);
  }
  if (options.caller != nullptr) options.caller->take_environment();
  const std::optional<job::Reader> reader = reader_of(options, given);
  const auto account = reader ? std::optional{reader->account} : std::nullopt;
  const auto [criteria, reports, history] = [&] {
    const sys::ActingAs commands_user{account};
    return std::tuple{Criteria{given.criteria},
                      std::vector<ReportFile>{given.reports.begin(), given.reports.end()},
                      given.flags.history()};
  }();
  const char* search_path = std::getenv("PATH");
  const auto program = sys::find_program(
      given.command.front(), search_path != nullptr ? search_path : "/usr/local/bin:/usr/bin:/bin");
  if (!program) {
    fmt::print(stderr, "jobhook: {}: command not found; check its name and PATH\n",
               sys::quote(given.command.front()));
    return job::kNotFound;
  }
  if (::access(program->c_str(), X_OK) != 0) {
    fmt::print(stderr, "jobhook: cannot run {}: {}; make it executable\n", sys::quote(*program),
               std::strerror(errno));
    return job::kCannotRun;
  }

  job::EngineSockets sockets{context.user, engine_options(given, account)};
  for (const std::string& address : sockets.remote_engines()) {
    print_warning(fmt::format("the engine at {} is remote, so the job will not hold its containers",
                              record::masked({address}).front()));
  }
  start.hand_over();
  const job::CommandResult result =
      job::run_host_command(context,
                            {std::move(request), run_named(given.run), *program, given.command, reader,
                             options.caller, history, given.quiet ? job::OnWaiting{} : tell_of_waiting},
                            sockets, given.quiet ? job::OnThrashing{} : tell_of_thrashing);
  if (account && options.caller == nullptr)
    record::attempt([&] { job::copy_records_for(context.user, account->uid); });
  if (!reports.empty()) write_reports(options, result, reports, account);
  tell_if_unrecorded(context, result.record);
  // Why a command failed is worth saying too.
  const CheckOutput output{.file = stderr,
                           .is_quiet = given.quiet,
                           .exit_code = exit_code_of(result),
                           .was_stopped = result.cut_short_by.has_value(),
                           .scope = result.scope,
                           .is_own_run = true};
  CheckResult checked;
  try {
    if (given.check || given.criteria.any())
      checked = check_job(context, result.job, result.run, output, criteria);
  } catch (const sys::Error& error) {
    fmt::print(stderr, "jobhook: the job can't be checked: {}\n", sys::printable(error.what()));
    checked.status = kFailure;
  }
  if (!given.quiet) record::attempt([&] { tell_what_happened(options, result, checked.has_told); });
  process::die_if_interrupted(result.wait_status);
  return output.exit_code == 0 ? checked.status : output.exit_code;
}

Handler declare_run(CLI::App& arguments) {
  const auto given = std::make_shared<RunArguments>();
  given->flags.declare_for_task(arguments);
  declare_run_option(arguments, given->run);
  given->flags.declare_for_job(arguments);
  arguments.add_flag("--check", given->check, "If the command succeeds, exit as `jobhook check` does");
  given->criteria.declare(arguments);
  arguments
      .add_option("--report", given->reports,
                  "Write the report to a .json, .md, .html, .xml, .csv or .txt file; may be repeated")
      ->type_name("FILE")
      ->allow_extra_args(false);
  arguments.add_flag("--quiet", given->quiet,
                     "Say nothing of what was killed or stopped, or of a check that passes");
  arguments
      .add_option("--engine-socket", given->engine_socket,
                  "auto to hold a local daemon's containers, podman to serve a private API, or off")
      ->type_name("MODE");
  arguments.add_flag("--remove", given->removes,
                     "Delete the job's containers, pods, networks and nameless volumes at its end");
  arguments.add_flag("--sudo", given->sudo,
                     "Make it root's job, which can hold Docker's containers; the command stays yours");
  arguments
      .add_option("--run-as", given->run_as, "As root, run the command as this user; the job stays root's")
      ->type_name("USER");
  arguments.add_option("COMMAND", given->command, "The command and its arguments, after --")->required();
  arguments.positionals_at_end();
  arguments.footer("For example: jobhook run --job ci --memory 4G --time 30m --check -- make integration");
  return [given](const Options& options) {
    try {
      return run_command(options, *given);
    } catch (const job::Interrupted& interrupted) {
      static_cast<void>(std::raise(interrupted.signal));
      return 128 + interrupted.signal;
    }
  };
}

const Command kRun{Topic::kJobs, "run", "Run a command, and the containers that it starts, as a job",
                   declare_run};

}  // namespace
}  // namespace jobhook::hook
