#pragma once

#include <cstdint>
#include <string>

#include "lib/process/process.h"
#include "lib/sys/json.h"

// The task of the trial job. It is jobhook itself, the one program that is sure to be here.
namespace jobhook::doctor {

inline constexpr uint64_t kTrialLimit = uint64_t{32} << 20;
inline constexpr const char* kTrialSegment = "doctor";
inline constexpr const char* kWorkloadOption = "--workload";
inline constexpr const char* kContainerOption = "--container-workload";
inline constexpr const char* kHogSurvived = "the hog outlived its job's limit";

// What the task saw from inside its job, which it prints as JSON.
struct Observations {
  sys::Problem why_not_in_job;
  bool has_tmpfs = false;
  bool has_huge_pages = false;
  bool shared_memory_works = false;
  bool hog_was_killed = false;
  process::Identity leftover;
};
JOBHOOK_JSON(Observations, why_not_in_job, has_tmpfs, has_huge_pages, shared_memory_works, hog_was_killed,
             leftover)

// Starts two processes: one takes twice the limit, and one is left running. Each ends by itself in time.
Observations misbehave();

// For the trial container. Starts a process that takes twice the limit, and throws unless it is killed.
void exceed_limit();

}  // namespace jobhook::doctor
