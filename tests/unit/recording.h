#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <fstream>

#include "lib/record/writer.h"
#include "lib/report/history.h"
#include "tests/unit/property.h"

// Records for the tests of their readers, made by the real writer.
namespace jobhook::test {

inline constexpr uint64_t kMiB = 1 << 20;

// One run's record. Each event comes a second after the last.
class Recording {
 public:
  Recording(const Scratch& records, record::JobStart start, sys::WallTime time) : time_{time} {
    start.uid = ::geteuid();
    location_ = record::Location::of_new_run(records.path(), start, time);
    record::append(location_, {record::to_line(start, time)});
  }

  template <typename Event>
  Recording& add(const Event& event, sys::Duration after = 1s) {
    record::append(location_, {record::to_line(event, time_ += after)});
    return *this;
  }

  // A whole task.
  Recording& task(const record::TaskEnd& end) {
    return add(record::TaskStart{.step = end.step, .task = end.task.value_or(0), .pid = 7}).add(end);
  }
  Recording& task() { return task({.step = "s", .task = 0, .exit_code = 0}); }
  Recording& end(const record::Usage& usage = {}) { return add(record::JobEnd{.usage = usage}); }

  Recording& text(std::string_view bytes) {
    std::ofstream{path(), std::ios::app} << bytes;
    return *this;
  }

  // Makes the file as old as its last event.
  Recording& backdate() {
    const timespec time{.tv_sec = std::chrono::system_clock::to_time_t(time_)};
    EXPECT_EQ(::utimensat(AT_FDCWD, path().c_str(), std::array{time, time}.data(), 0), 0);
    return *this;
  }

  [[nodiscard]] std::string path() const { return location_.path(); }

 private:
  record::Location location_;
  sys::WallTime time_;
};

// Its records are read on the host "here".
class WithRecords : public testing::Test {
 protected:
  Recording start(record::JobStart event = {}, sys::Duration ago = 1h) {
    if (event.job.empty()) event.job = "j";
    if (event.run.empty()) event.run = sys::random_id(6);
    if (event.host.empty()) event.host = "here";
    return {records, event, live.as_of - ago};
  }

  [[nodiscard]] report::Store store() const {
    report::Store result{records.path(), ::geteuid(), live};
    result.keep_samples();
    return result;
  }

  [[nodiscard]] report::RunRecord latest(const std::string& job = "j") const {
    return report::find_run(store(), job, std::nullopt).value();
  }

  Scratch records;
  report::Live live{.host = "here", .as_of = sys::wall_time()};
};

}  // namespace jobhook::test
