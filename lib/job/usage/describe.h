#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/job/model/run.h"
#include "lib/process/files.h"
#include "lib/process/stat.h"
#include "lib/record/process.h"

// Live processes as a record may have them. Every command line and name passes through here.
namespace jobhook::job {

std::optional<std::vector<std::string>> recordable_command(config::CommandDetail detail,
                                                           const std::vector<std::string>& arguments,
                                                           const process::FileView& files);
// The name may be the start of a title, unless the process's `arguments` show that it is not.
std::string recordable_name(config::CommandDetail detail, const std::string& name,
                            const std::vector<std::string>& arguments = {});
std::string recordable_name_of_leftover(config::CommandDetail detail, const record::NamedProcess& leftover);

// What is `known` of its role and its heap is not read again, and nor are its `arguments` unless they are
// empty.
record::Process describe_process(const process::Stat& stat, config::CommandDetail detail,
                                 const record::Process& known, std::vector<std::string>& arguments);
inline record::Process describe_process(const process::Stat& stat, config::CommandDetail detail) {
  std::vector<std::string> arguments;
  return describe_process(stat, detail, {}, arguments);
}
// With what it waits on.
record::StoppedProcess describe_activity(const process::Stat& stat, config::CommandDetail detail);

// The living among them in the order of their tree.
std::vector<record::StoppedProcess> describe_tree(const RunState& run, std::vector<process::Stat> processes);

}  // namespace jobhook::job
