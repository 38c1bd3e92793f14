#include "lib/launcher/launcher.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <array>

#include "lib/sys/fd.h"
#include "lib/sys/text.h"

namespace jobhook::launcher {
namespace {

using Text = std::string_view;

// A member is empty where the system has no such thing.
struct System {
  Text name;
  Text prefix;  // Of the job's name.
  // Environment variables. The id is the values of those that are set, of which the first must be.
  Text marker;
  Text id;
  Text step;
  Text rank;
  // What its cgroups' paths hold, and how the levels in them begin.
  Text cgroup;
  Text job_level;
  Text step_level;
  Text rank_level;
  Text step_owner;
};

// Schedulers come first: a CI job that submits to one is still in its job's environment.
constexpr auto kSystems = std::to_array<System>({
    {.name = "slurm",
     .prefix = "slurm",
     .id = "SLURM_JOB_ID",
     .step = "SLURM_STEP_ID",
     .rank = "SLURM_PROCID",
     .cgroup = "slurm",
     .job_level = "/job_",
     .step_level = "/step_",
     .rank_level = "/task_",
     .step_owner = "slurmstepd"},
    {.name = "pbs", .prefix = "pbs", .id = "PBS_JOBID", .cgroup = "/pbs_jobs."},
    {.name = "lsf", .prefix = "lsf", .id = "LSB_JOBID LSB_JOBINDEX", .cgroup = "/lsf/"},
    {.name = "grid-engine",
     .prefix = "sge",
     .marker = "SGE_ROOT",
     .id = "JOB_ID SGE_TASK_ID",
     .cgroup = "/UGE/"},
    {.name = "flux", .prefix = "flux", .id = "FLUX_JOB_ID", .rank = "FLUX_TASK_RANK"},
    // The script of `flux batch` or `flux alloc`.
    {.name = "flux", .prefix = "flux", .id = "FLUX_ENCLOSING_ID"},
    {.name = "htcondor", .prefix = "htcondor", .id = "_CONDOR_JOB_AD", .cgroup = "/htcondor/"},
    {.name = "github-actions",
     .prefix = "github",
     .marker = "GITHUB_ACTIONS",
     .id = "GITHUB_RUN_ID GITHUB_RUN_ATTEMPT GITHUB_JOB RUNNER_NAME"},
    {.name = "gitlab-ci", .prefix = "gitlab", .marker = "GITLAB_CI", .id = "CI_JOB_ID"},
    {.name = "jenkins", .marker = "JENKINS_URL", .id = "BUILD_TAG"},
});

std::optional<std::string> value_of(const std::vector<std::string>& environment, Text name) {
  for (const Text entry : environment) {
    if (name.empty() || !entry.starts_with(name) || !entry.substr(name.size()).starts_with('=')) continue;
    const Text value = entry.substr(name.size() + 1);
    // Grid Engine's and LSF's ways of saying that a job is no array.
    if (value.empty() || value == "undefined" || (name == "LSB_JOBINDEX" && value == "0")) break;
    return sys::valid_utf8(value);
  }
  return std::nullopt;
}

// HTCondor's variable names a file of "Name = value" lines.
std::optional<std::string> id_in_job_ad(const std::string& path) {
  const sys::Fd file{::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
  std::string ad(size_t{1} << 18, '\0');
  ad.resize(std::max<ssize_t>(::read(file.get(), ad.data(), ad.size()), 0));
  const auto number = [&](Text key) {
    const Text line = sys::keyed_line(ad, key).value_or("");
    return sys::to_number<uint64_t>(line.substr(line.find('=') + 1));
  };
  const auto cluster = number("ClusterId");
  if (!cluster) return std::nullopt;
  return fmt::format("{}.{}", *cluster, number("ProcId").value_or(0));
}

std::optional<std::string> id_in_environment(const System& system,
                                             const std::vector<std::string>& environment) {
  if (!system.marker.empty() && !value_of(environment, system.marker)) return std::nullopt;
  std::optional<std::string> id;
  for (const Text name : sys::split(system.id)) {
    const auto part = value_of(environment, name);
    if (!part && !id) return std::nullopt;
    if (part) id = id ? *id + "-" + *part : *part;
  }
  return id && system.id == "_CONDOR_JOB_AD" ? id_in_job_ad(*id) : id;
}

std::optional<std::string> level_in(Text cgroup, Text start) {
  const size_t at = start.empty() ? Text::npos : cgroup.find(start);
  if (at == Text::npos) return std::nullopt;
  const Text rest = cgroup.substr(at + start.size());
  return sys::valid_utf8(rest.substr(0, rest.find('/')));
}

bool made_by(const System& system, Text cgroup) {
  return !system.cgroup.empty() && sys::contains(cgroup, system.cgroup) &&
         !sys::contains(cgroup, "/jobhook") &&
         (system.step_level.empty() || sys::contains(cgroup, system.step_level));
}

void add_slurms_details(Job& job, const std::vector<std::string>& environment) {
  if (value_of(environment, "SLURM_JOB_ID") != job.id) return;  // They are another job's.
  job.own_name = value_of(environment, "SLURM_JOB_NAME");
  job.account = value_of(environment, "SLURM_JOB_ACCOUNT");
  job.partition = value_of(environment, "SLURM_JOB_PARTITION");
  const auto array = value_of(environment, "SLURM_ARRAY_JOB_ID");
  if (const auto index = value_of(environment, "SLURM_ARRAY_TASK_ID"); array && index)
    job.alias = *array + "_" + *index;
  job.end_time = sys::to_number<int64_t>(value_of(environment, "SLURM_JOB_END_TIME").value_or(""));
  const auto count = [&](Text name) {
    return sys::to_number<uint64_t>(value_of(environment, name).value_or(""));
  };
  job.cpus = count("SLURM_CPUS_ON_NODE");
  job.cluster = value_of(environment, "SLURM_CLUSTER_NAME");
  job.restarts = count("SLURM_RESTART_COUNT").value_or(0);
  job.mebibytes_per_cpu = count("SLURM_MEM_PER_CPU");
  job.step_hosts = count("SLURM_STEP_NUM_NODES");
  job.asked_by = value_of(environment, "JOBHOOK_RUN");
}

std::optional<Job> detect_one(const System& system, const std::vector<std::string>& environment,
                              Text whole_cgroup) {
  const Text cgroup = made_by(system, whole_cgroup) ? whole_cgroup : "";
  // The cgroup can't be stale, as a variable that was passed down can.
  auto id = level_in(cgroup, system.job_level);
  if (!id) id = id_in_environment(system, environment);
  if (!id) return std::nullopt;
  Job job{.system = std::string{system.name},
          .id = *id,
          .name = system.prefix.empty() ? *id : fmt::format("{}-{}", system.prefix, *id),
          .step = level_in(cgroup, system.step_level),
          .rank = value_of(environment, system.rank)};
  if (!job.step) job.step = value_of(environment, system.step);
  if (!job.rank) job.rank = level_in(cgroup, system.rank_level);
  if (system.name == "slurm") add_slurms_details(job, environment);
  if (!system.step_owner.empty()) job.step_owner = system.step_owner;
  if (!cgroup.empty())
    job.job_cgroup = system.step_level.empty() ? cgroup : cgroup.substr(0, cgroup.find(system.step_level));
  // On cgroup v2, HTCondor has the limit on X.slice, and the processes in X.slice/X.scope.
  if (const size_t leaf = cgroup.rfind(".slice/"); system.name == "htcondor" && cgroup.ends_with(".scope") &&
                                                   leaf != Text::npos && leaf > cgroup.find(system.cgroup))
    job.job_cgroup = cgroup.substr(0, cgroup.find('/', leaf));
  return job;
}

}  // namespace

std::optional<Job> detect(const std::vector<std::string>& systems,
                          const std::vector<std::string>& environment, std::string_view cgroup) {
  for (const System& system : kSystems) {
    if (!sys::has(systems, system.name)) continue;
    if (auto job = detect_one(system, environment, cgroup)) return job;
  }
  return std::nullopt;
}

bool is_scheduler_cgroup(std::string_view cgroup) {
  return std::ranges::any_of(kSystems, [&](const System& system) { return made_by(system, cgroup); });
}

}  // namespace jobhook::launcher
