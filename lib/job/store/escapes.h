#pragma once

#include <string>
#include <string_view>

#include "lib/job/store/run.h"

namespace jobhook::job {

// Records work that a command started and the job could not hold, once for each key.
void record_escape(const Run& run, const std::string& task_id, const std::string& key, record::Escape escape);
bool has_escaped(const Run& run, const std::string& key);

// `doctor` names its trials so. They are none of an enclosing job's work.
inline constexpr std::string_view kTrialPrefix = "jobhook-doctor-";

void record_command_in_other_job(const Run& run, const std::string& task_id, const std::string& job);
// For a container that has gone to another job on purpose, and so is that job's to stop.
void record_container_in_other_job(const Run& run, const std::string& task_id, const std::string& id,
                                   const std::string& job);
// For one that ran without the job, which only starts it again.
void leave_outside(const Run& run, const std::string& id);
// Whether it is either of those.
bool is_left_outside(const Run& run, const std::string& id);

inline constexpr const char* kWhyOtherUsers =
    "it ran outside the budget, since its engine is another user's; use `jobhook run --sudo`";
inline constexpr const char* kWhyHttp2 =
    "it was asked for in HTTP/2, where jobhook can't change a request; use HTTP/1";

// For a container that started without joining any job of this user's.
record::Escape unheld_container(const std::string& name, bool is_other_users);
record::Escape unheld_exec(const std::string& container);

}  // namespace jobhook::job
