#include "lib/job/engines/books.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include "lib/job/engines/buildkit.h"
#include "lib/job/store/escapes.h"
#include "lib/job/store/restarts.h"
#include "lib/job/store/socket_files.h"
#include "lib/oci/spec.h"
#include "lib/sys/names.h"
#include "lib/sys/overloaded.h"

namespace jobhook::job {
namespace {

// It becomes a file's name.
const std::string& checked(const std::string& id) {
  if (!oci::is_unique_id(id)) sys::refuse("the engine has given a container a strange id");
  return id;
}

Json note_in_ledger(const Books& books, LedgerEntry entry) {
  checked(entry.id);
  // A private podman service is gone by the end, so its containers are left to the podman program.
  entry.socket = is_jobs_socket(books.route.engine) ? "" : books.route.engine;
  entry.account = books.client;
  entry.commands = commands_above(books.run, books.task_id);
  books.ledger.add(entry);
  return {};
}

bool expect_start(const Books& books, const Expect& start) {
  const Run& run = books.run;
  const std::string& id = checked(start.id);
  if (!has_run_in(run, id) &&
      (start.is_reaper || has_run_outside(start.last, run.state) || is_left_outside(run, id))) {
    if (start.is_reaper) note_in_ledger(books, {.id = id, .kind = LedgerEntry::Kind::kReaper});
    leave_outside(run, id);
    return false;
  }
  if (start.last.is_running && !start.is_restarted) return false;
  note_in_ledger(books, {.id = id, .may_run_outside = true});
  expect_container(run, books.task_id, id, start.labels, books.route);
  return true;
}

// To the hook, the build is a container that is expected again and again.
Json mark_build(const Books& books, pid_t listener) {
  if (!has_steps_wrapped(listener)) return {};
  std::string mark;
  while (!oci::is_unique_id(mark)) mark += fmt::format("{:016x}", sys::stable_hash(sys::random_id(16)));
  const auto task = books.run.task(books.task_id);
  expect_container(books.run, books.task_id, mark, task ? config::Keys{{"step", task->step}} : config::Keys{},
                   books.route);
  return mark;
}

// Each step has a bundle there while it runs.
Json last_step_in(const std::string& data_root) {
  struct stat folder {};
  if (::stat((data_root + "/buildkit/executor").c_str(), &folder) != 0) return {};
  return folder.st_mtim.tv_sec * 1s + folder.st_mtim.tv_nsec * 1ns;
}

}  // namespace

Json Books::answer(const Question& question) const {
  return std::visit(
      sys::Overloaded{[&](const LedgerEntry& entry) { return note_in_ledger(*this, entry); },
                      [&](const Expect& start) { return Json(expect_start(*this, start)); },
                      [&](const Forget& asked) {
                        forget_expected(run, asked.id);
                        return Json{};
                      },
                      [&](const AskStanding& asked) {
                        if (is_left_outside(run, checked(asked.id))) return Json(Standing::kOutside);
                        return Json(has_run_in(run, asked.id) ? Standing::kInJob : Standing::kUnknown);
                      },
                      [&](const Report& report) {
                        record_escape(run, task_id, report.key, report.escape);
                        return Json{};
                      },
                      [&](const AskMark& asked) { return mark_build(*this, asked.listener); },
                      [&](const AskLastStep& asked) { return last_step_in(asked.data_root); },
                      [&](const EngineInfo& engine) {
                        const auto task = run.task(task_id);
                        if (!task || !task->placement().is<InJob>()) return Json{{"parent", nullptr}};
                        return Json{{"parent", build_parent(engine, run.state.tree.value(), task->level,
                                                            "build_" + sys::random_id(6))},
                                    {"removes", ledger.terms().removes}};
                      }},
      question);
}

}  // namespace jobhook::job
