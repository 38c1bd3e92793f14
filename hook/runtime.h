#pragma once

namespace jobhook::hook {

// The program under the name jobhook-runtime: it filters a container's configuration, adds the hooks, and
// becomes the real runtime, with the same arguments and descriptors. It returns only if it fails.
int wrap_runtime(int argc, char** argv);

}  // namespace jobhook::hook
