#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>

#include "lib/oci/spec.h"

// BuildKit runs a step with a bundle that does not say whose build it is. But the build arguments that name
// proxies reach each step's environment, and count neither for the cache nor for the image. So the job's
// socket adds one as a mark, and the filter takes it out again.
namespace jobhook::job {

// Whether the dockerd behind a socket runs the steps through jobhook-runtime. It is, or its parent is,
// `listener`.
bool has_steps_wrapped(pid_t listener);

// The two gRPC calls that ask for a build. The first lasts for as long as the build does.
enum class SolveCall { kControl, kGateway };

enum class Marking { kNoWork, kMarked, kUnmarked };
// `piece` is the start of the call's body, and may grow by `room`. With no mark it is only looked at.
Marking mark_solve(std::string& piece, SolveCall call, const std::optional<std::string>& mark, size_t room);
// The same for the target of a request to /build.
Marking mark_build_target(std::string& target, const std::optional<std::string>& mark);

// Takes a step's mark out of its environment.
std::optional<std::string> take_build_mark(oci::Spec& spec);
bool is_build_steps_bundle(std::string_view bundle);

}  // namespace jobhook::job
