#pragma once

#include "lib/job/context.h"
#include "lib/job/state/state.h"
#include "lib/oci/document.h"

// Which job a container or command belongs to.
namespace jobhook::job {

struct Applicant {
  config::Request request;  // It names the job.
  std::optional<Launch> launch;
  bool is_inherited = false;
  bool may_join = true;
  bool must_begin = false;
  // The run that encloses the caller. If it is over, a new one would outlive its owner.
  std::optional<std::string> only_run;
  // The limit of the caller's own step, which a new one beneath it must not loosen.
  std::optional<uint64_t> step_ceiling;
};

// Loads the settings only when they can matter, since a container with no job must start whatever they say.
using ContextSource = std::function<Context()>;

// Nothing if the container has no job. Refuses bad annotations, and a restart after its job was ended.
std::optional<std::pair<Context, Applicant>> apply_for_container(const ContextSource& source,
                                                                 const oci::Annotations& annotations,
                                                                 const std::optional<std::string>& id);

// The request is left without a job if neither it nor the caller has one.
Applicant apply_for_command(const Context& context, config::Request request);

}  // namespace jobhook::job
