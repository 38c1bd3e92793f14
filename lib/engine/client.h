#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

// The command lines with which each engine's client runs one container, with no registry.
namespace jobhook::engine {

using Words = std::vector<std::string>;

struct Client {
  enum class Kind { kPodman, kDocker, kCtr };
  Kind kind;
  Words program;        // With the options that come before a command.
  std::string runtime;  // For ctr, which ignores containerd's choice.
  std::string beneath;  // For a Docker that has no annotations, the jobhook whose `run` is to start it.
};

// A container whose only files are some of the host's.
struct ContainerRequest {
  std::string name;
  std::string empty_directory;
  std::string empty_archive;                 // A tar file, for Docker, which can't do without an image.
  std::map<std::string, std::string> files;  // The host's, by their paths in the container.
  std::map<std::string, std::string> annotations;
  Words command;
};

struct ContainerCommands {
  std::vector<Words> run;     // In order, for as long as they succeed.
  std::vector<Words> remove;  // After a failure, which may have left the container.
  std::vector<Words> tidy;    // In any case.
};
ContainerCommands commands_for(const Client& client, const ContainerRequest& container);

// The line of a client's error output that gives the reason.
std::string reason_in(std::string_view errors);

}  // namespace jobhook::engine
