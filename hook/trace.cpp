#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "hook/command.h"
#include "hook/records.h"
#include "lib/config/units.h"
#include "lib/job/control/jobs.h"
#include "lib/job/trace/tracing.h"
#include "lib/report/terminal.h"
#include "lib/report/words.h"
#include "lib/sys/error.h"
#include "lib/sys/text.h"

namespace jobhook::hook {
namespace {

using trace::Operation;

struct TraceArguments {
  std::optional<std::string> job;
  std::optional<std::string> channel;
  std::string run_id;
  std::vector<std::string> words;
  std::optional<std::string> buffer;
  std::string mode = "discard";
  bool as_json = false;

  [[nodiscard]] trace::ModuleRequest request(Operation operation) const {
    return {.operation = operation,
            .channel = channel,
            .words = config::parse_trace_words(fmt::format("{}", fmt::join(words, " ")), "trace"),
            .buffer = buffer ? std::optional{config::parse_size(*buffer, "--buffer")} : std::nullopt,
            .overwrite = mode == "overwrite"};
  }

  [[nodiscard]] trace::Status send(const job::Context& context, const trace::ModuleRequest& request) const {
    if (!context.user.is_root())
      job::ask_trace_backend(context, request);  // Its failure says more than "no such job".
    job::Run run = job::require_running_job(context, job_named(job).value(), run_named(run_id));
    return job::control_trace(context, run, request);
  }
};

void print_json(const Json& json) { fmt::print("{}\n", sys::to_text(json, 2)); }

void list_events(const job::Context& context, const TraceArguments& given) {
  const auto events = job::ask_trace_backend(context, given.request(Operation::kList)).events;
  given.as_json ? print_json(events) : fmt::print("{}\n", fmt::join(events, "\n"));
}

void calibrate(const job::Context& context, const TraceArguments& given) {
  const auto result = job::ask_trace_backend(context, {.operation = Operation::kCalibrate}).calibration;
  const double cost = result.traced_nanoseconds - result.untraced_nanoseconds;
  Json json(result);
  json["nanoseconds_per_event"] = cost;
  if (given.as_json) return print_json(json);
  fmt::print(
      "An event costs the job {:.0f} ns here.\nA system call took {:.0f} ns, and {:.0f} ns with {} ({}).\n",
      cost, result.untraced_nanoseconds, result.traced_nanoseconds, result.event,
      report::counted(result.events, "event"));
}

void print_session(const trace::Status& status) {
  const auto count = [](std::optional<uint64_t> value) { return value ? std::to_string(*value) : "-"; };
  fmt::print("Trace: {}\nState: {}; {} events written, {} lost, {}\n", sys::printable(status.path),
             status.active ? "recording" : "stopped", count(status.events_written), count(status.events_lost),
             report::size_text(status.bytes));
  if (status.problem) fmt::print("Problem: {}\n", sys::printable(*status.problem));
  for (const trace::SnapshotFile& snapshot : status.snapshots)
    fmt::print("Snapshot ({}): {}\n", snapshot.reason, sys::printable(snapshot.path));
  for (const trace::Channel& channel : status.channels) {
    fmt::print("\nChannel {}: {}, {}, {} for each CPU\n", channel.name,
               channel.enabled ? "enabled" : "disabled", channel.overwrite ? "overwrite" : "discard",
               report::size_text(channel.buffer));
    for (const auto& [lead, names] :
         {std::pair{"  Contexts: ", channel.contexts}, {"  Events:   ", channel.events}})
      fmt::print("{}",
                 report::wrapped(names.empty() ? "none" : fmt::format("{}", fmt::join(names, " ")), lead));
  }
}

void show_status(job::Context context, const TraceArguments& given) {
  const auto status =
      given.job ? std::optional{given.send(context, {.operation = Operation::kCount})} : std::nullopt;
  // The setting may have changed since the job's trace began.
  if (const auto run =
          status ? job::find_running_job(context, job_named(given.job).value(), run_named(given.run_id))
                 : std::nullopt)
    context.settings.trace_backend = job::trace_backend_of(context, *run);
  auto versions = job::ask_trace_backend(context, {.operation = Operation::kCheck}).versions;
  versions["jobhook"] = JOBHOOK_VERSION;
  if (given.as_json) {
    Json json = status ? Json(*status) : Json::object();
    json["backend"] = context.settings.trace_backend_name();
    json["versions"] = versions;
    return print_json(json);
  }
  fmt::print("Back end: {}", context.settings.trace_backend_name());
  for (const auto& [name, version] : versions) fmt::print("; {} {}", name, version);
  fmt::print("\n");
  if (status) print_session(*status);
}

void control(const job::Context& context, const TraceArguments& given, Operation operation) {
  if (operation == Operation::kStart && given.channel && given.words.empty())
    sys::refuse(
        "all channels start together; name events for --channel, or switch one on with `jobhook trace "
        "enable`");
  if (operation == Operation::kStart && !given.words.empty())
    std::ignore = given.send(context, given.request(Operation::kEnable));
  const trace::Status status = given.send(context, given.request(operation));
  if (operation == Operation::kSnapshot) fmt::print("{}\n", status.snapshots.back().path);
  if (operation == Operation::kFlush || operation == Operation::kStop) fmt::print("{}\n", status.path);
}

Handler declare_trace(CLI::App& arguments) {
  const auto given = std::make_shared<TraceArguments>();
  const auto action = std::make_shared<std::function<void(const job::Context&, const TraceArguments&)>>();
  const auto declare = [&](const char* name, const char* summary, auto work) {
    return arguments.add_subcommand(name, summary)->fallthrough()->callback([action, work] {
      *action = work;
    });
  };
  const auto on_job = [&](const char* name, const char* summary, Operation operation) {
    CLI::App* own =
        declare(name, summary, [operation](auto& context, auto& all) { control(context, all, operation); });
    own->add_option("JOB", given->job, "The job's name")->required();
    declare_run_option(*own, given->run_id);
    return own;
  };
  const auto with_events = [&](CLI::App* own) {
    own->add_option("EVENT", given->words, "Sets, or tracepoints as system:name, with wildcards");
    own->add_option("-c,--channel", given->channel, "The channel, if not the one called default")
        ->type_name("CHANNEL");
  };
  const auto with_json = [&](CLI::App* own) {
    own->add_flag("--json", given->as_json, "Print JSON");
    return own;
  };

  with_json(declare("list", "Show the events on offer", list_events))
      ->add_option("EVENT", given->words, "Only those that these select");
  CLI::App* channel = on_job("channel", "Make a channel", Operation::kMakeChannel);
  channel->add_option("CHANNEL", given->channel, "Its name")->required();
  channel->add_option("--buffer", given->buffer, "Its buffer on each CPU, such as 4M")->type_name("SIZE");
  channel->add_option("--mode", given->mode, "What a full buffer does: lose the newest events, or the oldest")
      ->transform(CLI::IsMember({"discard", "overwrite"}, CLI::ignore_case));
  with_events(on_job("enable", "Enable events or, with none named, a channel", Operation::kEnable));
  with_events(on_job("disable", "Disable events or, with none named, a channel", Operation::kDisable));
  CLI::App* contexts = on_job("context", "Add contexts to each event", Operation::kAddContexts);
  contexts->add_option("CONTEXT", given->words, "pid, tid, procname or step")->required();
  contexts->add_option("-c,--channel", given->channel, "Only in this channel")->type_name("CHANNEL");
  with_events(on_job("start", "Start recording, after enabling any events named", Operation::kStart));
  on_job("stop", "Stop recording, and print the trace's directory", Operation::kStop);
  on_job("flush", "Write out the events so far, and print the trace's directory", Operation::kFlush);
  on_job("snapshot", "Save the overwrite channels, and print where", Operation::kSnapshot);
  CLI::App* status =
      with_json(declare("status", "Show versions, and a job's channels and counts", show_status));
  status->add_option("JOB", given->job, "The job's name");
  declare_run_option(*status, given->run_id);
  with_json(declare("calibrate", "Measure what an event costs here", calibrate));
  arguments.require_subcommand(1);
  return [given, action](const Options& options) {
    (*action)(options.context(), *given);
    return kSuccess;
  };
}

const Command kTrace{Topic::kJobs, "trace", "Control a kernel trace of a running job", declare_trace};

}  // namespace
}  // namespace jobhook::hook
