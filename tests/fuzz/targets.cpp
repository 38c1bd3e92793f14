// libFuzzer targets for the parsers. FUZZ_TARGET picks one; see `run` in this folder.
#include <array>
#include <cstdlib>

#include "lib/cgroup/kernel_log.h"
#include "lib/cgroup/path.h"
#include "lib/cgroup/slices.h"
#include "lib/config/settings.h"
#include "lib/config/units.h"
#include "lib/engine/toml_edit.h"
#include "lib/http/http2.h"
#include "lib/http/parser.h"
#include "lib/job/engines/api.h"
#include "lib/job/engines/buildkit.h"
#include "lib/job/engines/facts.h"
#include "lib/oci/spec.h"
#include "lib/oci/state.h"
#include "lib/process/connections.h"
#include "lib/process/heap.h"
#include "lib/process/stat.h"
#include "lib/record/command_line.h"
#include "lib/record/harmless.h"
#include "lib/record/history.h"
#include "lib/record/masking.h"
#include "lib/report/commands.h"
#include "lib/report/document.h"
#include "lib/report/fold.h"
#include "lib/report/html.h"
#include "lib/report/markdown.h"
#include "lib/report/prometheus.h"
#include "lib/report/terminal.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/mounts.h"
#include "lib/sys/names.h"
#include "lib/sys/text.h"

namespace jobhook {
namespace {

// Any exception but a refusal ends the run, and libFuzzer keeps the input.
void require(bool holds, const char* promise) {
  if (!holds) throw std::logic_error{promise};
}

template <typename Work>
void unless_refused(Work work) {
  try {
    work();
  } catch (const sys::Refusal& refusal) {
    require(*refusal.what() != '\0', "a refusal says why");
  }
}

bool is_harmless(std::string_view text) {
  return std::ranges::none_of(text, [](unsigned char c) { return (c < ' ' && c != '\n') || c == 0x7f; }) &&
         sys::valid_utf8(text) == text;
}

void fuzz_sizes(std::string_view text) {
  unless_refused([&] {
    const uint64_t size = config::parse_size(text, "size");
    require(config::parse_size(std::to_string(size), "size") == size, "a size reads back");
  });
  unless_refused(
      [&] { require(config::parse_memory_limit(text, "limit") >= 1U << 20, "a limit is usable"); });
  unless_refused([&] { require(config::parse_cpus(text, "cpus") >= 0.01, "a quota is usable"); });
}

void fuzz_times(std::string_view text) {
  if (const auto time = sys::parse_time(text)) require(sys::format_time(*time) == text, "a time reads back");
  unless_refused([&] {
    const sys::Duration time = config::parse_duration(text, "time");
    require(sys::now() + time > sys::Instant{}, "a duration makes a deadline");
  });
}

void fuzz_names(std::string_view text) {
  require(is_harmless(sys::printable(text)), "printable text is harmless");
  const std::string label = sys::label(text);
  require(label.size() <= 40 && !label.starts_with('.') && !sys::contains(label, "/"),
          "a label is a file name");
  const std::string path = cgroup::child_slice("/a.slice", label);
  require(cgroup::slice_path(sys::base_name(path)) == path, "a label is one level of slices");
  unless_refused([&] {
    const std::string name = config::parse_name(text, "name");
    require(config::parse_name(name, "name") == name, "a name can be handed on");
  });
}

void fuzz_proc(std::string_view text) {
  if (const auto stat = process::parse_stat(text)) {
    require(sys::contains(text, "(" + stat->name + ")"), "the name is the one in brackets");
  }
  for (const auto& [hierarchy, path] : cgroup::parse_membership(text).paths) {
    require(!sys::is_within(path, "/.."), "a cgroup is inside the namespace");
  }
  std::ignore = sys::id_outside(text, 1000);
  std::ignore = sys::keyed_number(text, "oom_kill");
  std::ignore = cgroup::parse_mount_roots(text, {{{"memory", ""}}});
  std::ignore = process::parse_tcp_peers(text, {1});
  std::ignore = process::parse_jvm_memory(text);
  std::ignore = sys::parse_mounts(text);
}

void fuzz_commands(std::string_view text) {
  const std::vector<std::string> arguments = process::split_command_line(text);
  std::ignore = process::parse_heap_options("java", arguments, arguments);
  for (const auto& kept :
       {record::masked(arguments), record::harmless_part(arguments, [](auto) { return false; })}) {
    require(kept.size() == arguments.size(), "each argument keeps its place");
    const record::Process process{.name = "name", .argv = record::abridged(kept)};
    for (const std::string& shown : {report::short_command(process), report::portable_command(process)})
      require(shown == sys::valid_utf8(shown) && shown.size() < 120, "a command is shown as short text");
  }
}

void fuzz_history(std::string_view text) {
  std::ignore = record::key_of_command("name", process::split_command_line(text));
  record::Peaks peaks;
  try {
    record::parse_peaks(text, peaks);
  } catch (const sys::Error&) {
    return;
  }
  record::Peaks again;
  record::parse_peaks(record::to_text(peaks), again);
  require(again == peaks, "a history reads back");
}

void fuzz_kernel_log(std::string_view text) {
  if (const auto kill = cgroup::parse_logged_kill(text)) require(kill->pid > 0, "a victim has a pid");
}

void fuzz_records(std::string_view text) {
  unless_refused([&] {
    report::Fold fold{{}, "record", /*keeps_samples=*/true};
    for (const std::string_view line : sys::split(text, "\n")) fold.add_line(line);
    const report::RunRecord run = std::move(fold).finish(text.ends_with('\n'));
    require(Json::accept(sys::to_text(report::document(run))), "the report is JSON");
    require(is_harmless(report::report_text(run, false)), "the report is harmless on a terminal");
    require(!sys::contains(report::report_html(run), "<script"), "the page has no script");
    std::ignore = report::report_markdown(run);
    report::Metrics{}.add(report::figures_of(run));
  });
}

void fuzz_settings(std::string_view text) {
  unless_refused([&] {
    const config::Settings settings = config::parse_settings(text, "file");
    require(config::tighten(settings, settings).defaults == settings.defaults,
            "equal settings change nothing");
  });
}

void fuzz_oci(std::string_view text) {
  unless_refused([&] { config::parse_request(config::own_keys(oci::parse_state(text).annotations)); });
  unless_refused([&] {
    oci::Spec spec{text, "spec"};
    std::ignore = std::tuple{job::container_id_in(spec), spec.gid_outside(1), spec.has_hook("prestart", "a"),
                             spec.makes_namespace("pid")};
    spec.annotate("key", "value");
    spec.set_cgroups_path("/job");
    spec.add_gid(1);
    spec.bind("/shm", "/dev/shm");
    spec.add_hook("prestart", "/jobhook", {"jobhook", "prestart"});
    require(spec.cgroups_path() == "/job", "an edit takes effect");
  });
}

void fuzz_toml(std::string_view text) {
  if (sys::contains(text, "jobhook")) return;  // It may hold the tags of an earlier edit.
  unless_refused([&] {
    const std::string edited =
        engine::set_toml_value(std::string{text}, {"a", "b", "c"}, "new", engine::Edit::kUndoable, "file");
    require(engine::undo_toml_edits(edited).text == text, "an edit is undone to the byte");
  });
}

// The messages that a parser finds, if it is given the bytes in pieces of this size.
std::string messages_in(std::string_view text, llhttp_type type, size_t size) {
  http::Parser parser{type};
  std::string found;
  try {
    for (size_t at = 0; at < text.size(); at += size) {
      for (std::string_view piece = text.substr(at, size); !piece.empty();) {
        parser.keeps_body = true;
        const auto [has_head, has_ended, is_http2] = parser.parse(piece);
        if (is_http2 || parser.begins_stream()) return found;
        if (has_head && type == HTTP_REQUEST) {
          std::ignore = job::classify_call({parser.method(), parser.target});
          found += parser.target;
          job::mark_build_target(parser.target, "mark");
        }
        if (!has_ended) continue;
        found += parser.body + "\n";
        parser.begin_message();
      }
    }
  } catch (const http::StatusError&) {
    found += "refused";
  }
  return found;
}

void fuzz_http(std::string_view text) {
  for (const llhttp_type type : {HTTP_REQUEST, HTTP_RESPONSE})
    require(messages_in(text, type, 1) == messages_in(text, type, text.size()), "no cut changes a message");
  std::string call{text};
  job::mark_solve(call, job::SolveCall::kControl, "mark", 100);
  require(call.size() <= text.size() + 100, "a mark keeps to its room");
  const http::Prepare prepare = [](http::Request&) { return http::Handling{[](const http::Response&) {}}; };
  const std::string sent = std::string{http::kHttp2Preface}.append(text);
  try {
    http::Http2 connection{prepare};
    const std::string passed = connection.from_client(sent);
    require(passed.size() <= sent.size(), "no frame is added");
    connection.from_server(text);
  } catch (const http::StatusError& error) {
    require(error.status == http::kBadRequest, "bad frames are refused as such");
  }
}

using Target = void (*)(std::string_view);

Target chosen_target() {
  const std::map<std::string, Target> targets{
      {"sizes", fuzz_sizes},     {"times", fuzz_times},       {"names", fuzz_names},
      {"proc", fuzz_proc},       {"commands", fuzz_commands}, {"kernel-log", fuzz_kernel_log},
      {"records", fuzz_records}, {"settings", fuzz_settings}, {"oci", fuzz_oci},
      {"toml", fuzz_toml},       {"history", fuzz_history},   {"http", fuzz_http}};
  const char* name = std::getenv("FUZZ_TARGET");
  if (name == nullptr || !targets.contains(name)) sys::fail("FUZZ_TARGET names no target");
  return targets.at(name);
}

}  // namespace
}  // namespace jobhook

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const jobhook::Target target = jobhook::chosen_target();
  target({reinterpret_cast<const char*>(data), size});
  return 0;
}
