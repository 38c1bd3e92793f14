#pragma once

#include <optional>
#include <string>
#include <vector>

// How engines' clients find their engine.
namespace jobhook::job {

inline constexpr const char* kDockerHost = "DOCKER_HOST";
inline constexpr const char* kContainerHost = "CONTAINER_HOST";
inline constexpr std::string_view kUnixScheme = "unix://";

inline constexpr const char* kUsualAddress = "unix:///var/run/docker.sock";

// Where a Docker client in this environment keeps its settings, and the context that it uses, if not the
// default.
std::string docker_folder();
std::optional<std::string> docker_context();
// The address that a Docker client in this environment would use.
std::string docker_address();

// The variables that give clients an engine's address, each with the one that they would use now. The first
// is the one that most clients read. The others are there only if they are set.
std::vector<std::pair<const char*, std::string>> client_addresses();

// The socket's path, if the address is a local one.
std::optional<std::string> socket_at(std::string_view address);
// Whether it is there, and this user may not use it.
bool is_closed_to_user(std::string_view address);

}  // namespace jobhook::job
