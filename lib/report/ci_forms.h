#pragma once

#include <string>

#include "lib/report/run.h"

// The report for the places where CI systems show failures.
namespace jobhook::report {

// JUnit XML, with a test case for the job's findings, and one for each step's exit.
std::string report_junit(const RunRecord& run);

// GitHub's workflow commands: an error for each finding, a warning for each doubt and cancellation, and
// notices for the advice.
std::string report_github(const RunRecord& run);

}  // namespace jobhook::report
