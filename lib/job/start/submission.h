#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "lib/job/model/admission.h"
#include "lib/job/store/context.h"
#include "lib/oci/document.h"
#include "lib/oci/spec.h"

// Which job a container or command belongs to.
namespace jobhook::job {

// Loads the settings only when they can matter, since a container with no job must start whatever they say.
using ContextSource = std::function<Context()>;

// Nothing if the container has no job. Refuses bad annotations, and a restart after its job was ended.
std::optional<std::pair<Context, Submission>> submission_of_container(const ContextSource& source,
                                                                      const oci::Annotations& annotations,
                                                                      const std::optional<std::string>& id,
                                                                      const oci::Spec* spec = nullptr);

// The request is left without a job if neither it nor the caller has one.
Submission submission_of_command(const Context& context, config::Request request);
// The name of the run whose command is above this process.
std::optional<std::string> enclosing_run(const sys::User& user);
// A command that starts in another job than the one that encloses it has escaped from that one.
void note_if_leaving_job(const Context& context, const Submission& submission);

}  // namespace jobhook::job
