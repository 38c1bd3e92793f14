#pragma once

namespace jobhook::job {

// Throws unless `--engine-socket podman` can work.
void refuse_unless_service_can_start(bool runs_as_other_user);
// For a fork: waits for the first request on the socket, and then becomes the engine that serves it.
[[noreturn]] void become_service(int listener);

}  // namespace jobhook::job
