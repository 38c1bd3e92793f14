#pragma once

#include <string>

#include "lib/job/start/submission.h"
#include "lib/job/store/run.h"
#include "lib/oci/spec.h"
#include "lib/oci/state.h"

// What the hooks do once a container has its first process.
namespace jobhook::job {

// Makes the container a task of its job, if it has one, and starts its watcher. A second call does nothing.
void start_container(const ContextSource& source, const oci::State& state);

// The job's /dev/shm would hide it.
void refuse_volume_at_dev_shm(const Run& run, const oci::Spec& spec);

// For the container of a build's step, which runs already. It becomes a task in the step of the command that
// has started the build.
void join_build_step(const Context& context, const Run& run, const Task& parent, const process::Pidfd& init,
                     const std::string& id);

// Finishes what prestart could not, where the runtime hid init from it.
// createContainer runs inside the container, before its root is changed; poststart runs outside, afterwards.
enum class HookStage { kCreateContainer, kPoststart };
void complete_start(const sys::User& user, const oci::State& state, HookStage stage);

// The wrapper keeps a bundle's own configuration under this name until the runtime has read the filtered one.
inline std::string original_config(const std::string& bundle) { return bundle + "/config.json.jobhook"; }
// Returns whether there was one.
bool put_back_original_config(const std::string& bundle);

}  // namespace jobhook::job
