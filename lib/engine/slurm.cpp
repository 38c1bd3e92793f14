#include "lib/engine/slurm.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include "lib/slurm/protocol.h"
#include "lib/sys/child.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"
#include "lib/sys/user.h"

namespace jobhook::engine {
namespace {

constexpr std::string_view kPluginMark = "# Written by `jobhook install`.";

std::string find_slurmd() {
  const auto found =
      sys::find_program("slurmd", sys::environment_variable("PATH") + ":/usr/sbin:/usr/local/sbin");
  if (!found) sys::refuse("slurmd is not on PATH; run this on a compute node");
  return sys::real_path(*found);
}

std::vector<std::string> sites_lines(const std::string& file) {
  std::vector<std::string> lines = split_lines(read_engine_file(file).value_or(""));
  std::erase_if(lines, [](const std::string& line) { return sys::contains(line, kPluginMark); });
  return lines;
}

// Root runs it for every job.
void refuse_unless_only_roots(const std::string& file) {
  for (std::string path = file; !path.empty(); path = sys::parent_of(path)) {
    struct stat status {};
    if (::stat(path.c_str(), &status) != 0) sys::fail_errno("find {}", path);
    if (status.st_uid != 0 || (status.st_mode & (S_IWOTH | S_ISVTX)) == S_IWOTH) {
      sys::refuse(
          "another user than root can change {}, and root would run {} for every job; install jobhook "
          "under /usr/local and run that one",
          path, file);
    }
  }
}

}  // namespace

std::string slurmd_version() { return sys::output_of({find_slurmd(), "-V"}, sys::now() + 30s); }

std::string slurm_plugins_file() {
  std::string settings = sys::environment_variable("SLURM_CONF");
  for (const char* usual : {"/etc/slurm/slurm.conf", "/etc/slurm-llnl/slurm.conf"}) {
    if (settings.empty() && sys::exists(usual)) settings = usual;
  }
  if (settings.empty()) settings = sys::parent_of(sys::parent_of(find_slurmd())) + "/etc/slurm.conf";
  const FileText text = read_engine_file(settings);
  if (!text) {
    sys::refuse(
        "this node has no slurm.conf; set SLURM_CONF or, if slurmctld hands out the settings, give --file "
        "with a copy of its plugstack.conf, and then put that copy in its place");
  }
  std::string file = "plugstack.conf";
  for (const std::string_view line : sys::split(*text, "\n")) {
    const auto words = sys::split(line.substr(0, line.find('#')), " \t\r=\"");
    if (words.size() == 2 && sys::lower(words[0]) == "plugstackconfig") file = words[1];
  }
  return file.starts_with('/') ? file : sys::parent_of(settings) + "/" + file;
}

Plan install_slurm(const std::string& file, const std::string& program, const std::string& version) {
  const auto words = sys::split(version);  // slurm-wlm 24.11.5
  const auto numbers = sys::split(words.empty() ? "" : words.back(), ".");
  if (numbers.size() < 2 || !sys::to_number<unsigned>(numbers[0]) || !sys::to_number<unsigned>(numbers[1]))
    sys::fail("`slurmd -V` has printed {}, which names no release", sys::quote(version));
  if (program.find_first_of(" \t\n#") != std::string::npos)
    sys::refuse("plugstack.conf can't hold the path {}; install jobhook under /usr/local",
                sys::quote(program));
  const std::string plugin = sys::parent_of(sys::parent_of(program)) + "/lib/jobhook/slurm.so";
  refuse_unless_only_roots(program);
  refuse_unless_only_roots(plugin);

  std::vector<std::string> lines = sites_lines(file);
  // Before a last line that has no newline, so that every byte can be put back.
  lines.insert(lines.end() - 1, fmt::format("optional {} {} {}", plugin, program, kPluginMark));
  Plan plan;
  plan.put(JOBHOOK_SLURM_RELEASE_FILE, fmt::format("{}.{}\n", numbers[0], numbers[1]));
  plan.put(file, join_lines(lines));
  plan.notes.push_back(
      fmt::format("Each step that starts on this node from now on is watched. Once Slurm is no longer {}.{}, "
                  "run this again.",
                  numbers[0], numbers[1]));
  return plan;
}

Plan uninstall_slurm(const std::string& file) {
  Plan plan;
  const std::string rest = join_lines(sites_lines(file));
  if (rest != read_engine_file(file).value_or("")) plan.put(file, rest.empty() ? FileText{} : rest);
  plan.put(JOBHOOK_SLURM_RELEASE_FILE, std::nullopt);
  plan.spent_directories.push_back(sys::parent_of(JOBHOOK_SLURM_RELEASE_FILE));
  return plan;
}

}  // namespace jobhook::engine
