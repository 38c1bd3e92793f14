#pragma once

#include <optional>
#include <string>

#include "lib/report/run.h"

// What the record of an OOM kill says of its cause.
namespace jobhook::report {

// "`cc1plus … src/parser.cpp` (1.9 GiB)" or "cc1plus (pid 4773)", as far as that is known.
std::string victim_text(const Kill& kill);

// "the job's 4.0 GiB limit was reached", with the steps that shared it.
std::string cause_text(const RunRecord& run, const Kill& kill);

// What had most of the memory, where that was not the victim.
enum class Holder { kVictim, kSharedMemory, kKernel, kSameProgram, kOtherProcess };
Holder chief_holder(const Kill& kill);
// Where that is another process.
record::Process largest_other(const Kill& kill);

// A sentence on what else had memory, if that is worth saying.
std::optional<std::string> holders_text(const Kill& kill);

}  // namespace jobhook::report
