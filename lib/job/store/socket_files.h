#pragma once

#include <string>

#include "lib/job/store/run.h"

// A job's engine sockets lie beside the live state, since an address is short and the command may be another
// user's. The run has a note of each.
namespace jobhook::job {

// Returns a new path for a socket that leads to `engine`.
std::string reserve_socket_file(const Run& run, const std::string& engine);
// The same for one that is to be mounted elsewhere, which nobody can reach where it is.
std::string private_socket_name();
// For what a command's clients keep under the socket's address.
inline std::string folder_beside(const std::string& socket) { return socket + ".d"; }
// The folder outlasts its socket for as long as it is locked.
sys::Fd lock_folder_beside(const std::string& socket);
void remove_folder_if_unused(const std::string& socket);
void remove_socket_files(const Run& run);

// Also for the root of a mount, where the kernel marks a file that has been deleted.
bool is_jobs_socket(const std::string& path);
// Where the socket leads if it is one of this user's jobs', or else the path itself.
std::string engine_behind(const sys::User& user, const std::string& path);

}  // namespace jobhook::job
