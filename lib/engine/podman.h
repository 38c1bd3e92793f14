#pragma once

#include "lib/engine/definitions.h"

namespace jobhook::engine {

// Where one user's podman finds its settings.
struct PodmanFiles {
  std::vector<std::string> inherited;  // Read first, in order.
  std::string drop_in;                 // jobhook's own, in a containers.conf.d directory.

  // `config_home` is the user's ~/.config, or empty for root.
  static PodmanFiles standard(const std::string& config_home);

  // For a drop-in elsewhere. Under PREFIX/etc, that is a podman whose defaults are in PREFIX/share.
  [[nodiscard]] PodmanFiles with_drop_in(const std::string& file) const;

  // Where the definitions go. No other engine reads it.
  [[nodiscard]] std::string own_hooks_directory() const;
};

// The directories that podman reads with no --hooks-dir, in order.
std::vector<std::string> podman_hook_directories(const PodmanFiles& files);

Plan install_podman(const PodmanFiles& files, const HookCall& call);
Plan uninstall_podman(const PodmanFiles& files);

}  // namespace jobhook::engine
