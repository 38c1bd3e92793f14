#include "lib/engine/client.h"

#include <fmt/format.h>

#include "lib/sys/text.h"

namespace jobhook::engine {
namespace {

// containerd keeps empty directories for each namespace that it has seen, so the name is always the same.
constexpr const char* kCtrNamespace = "jobhook-doctor";

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// Each client reads --mount as a line of CSV.
std::string csv_field(const std::string& text) {
  if (text.find_first_of(",\"\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + "\"";
}

Words common_options(const ContainerRequest& container, std::string_view read_only) {
  Words words{"run", "--rm"};
  for (const auto& [inside, outside] : container.files) {
    words.push_back(fmt::format("--mount=type=bind,{},{},{}", csv_field("source=" + outside),
                                csv_field("destination=" + inside), read_only));
  }
  for (const auto& [key, value] : container.annotations)
    words.push_back(fmt::format("--annotation={}={}", key, value));
  return words;
}

// Under SELinux, a confined container may not run the host's files.
Words docker_style_options(const ContainerRequest& container) {
  return common_options(container, "readonly") + Words{"--name=" + container.name, "--network=none",
                                                       "--log-driver=none", "--security-opt=label=disable"};
}

ContainerCommands podman_commands(const Client& client, const ContainerRequest& container) {
  const Words podman = client.program + Words{"--events-backend=none"};
  // With a user namespace of its own, it could not reach a root file system in a private directory.
  const Words root{"--userns=host", "--rootfs", container.empty_directory};
  return {.run = {podman + docker_style_options(container) + root + container.command},
          .remove = {podman + Words{"rm", "--force", "--ignore", "--time=0", container.name}}};
}

ContainerCommands docker_commands(const Client& client, const ContainerRequest& container) {
  const Words& docker = client.program;
  const std::string& image = container.name;
  Words options = docker_style_options(container);
  Words run = docker;
  if (!client.beneath.empty()) {
    // The limit is not to count the client.
    for (std::string& option : options) {
      if (option.starts_with("--annotation=io.jobhook.job.memory") ||
          option.starts_with("--annotation=io.jobhook.job.swap"))
        option.replace(0, option.rfind('.'), "--label=io.jobhook.step");
    }
    std::erase_if(options, [](const std::string& option) { return option.starts_with("--annotation"); });
    run = Words{client.beneath, "run", "--quiet", "--job", container.name, "--job-on-oom=continue", "--"} +
          docker;
  }
  return {.run = {docker + Words{"import", container.empty_archive, image},
                  run + options + Words{"--pull=never", image} + container.command},
          .remove = {docker + Words{"rm", "--force", container.name}},
          .tidy = {docker + Words{"rmi", image}}};
}

ContainerCommands ctr_commands(const Client& client, const ContainerRequest& container) {
  const Words ctr = client.program + Words{"--namespace", kCtrNamespace};
  // The usual cgroup is beneath one for the namespace, which nothing removes.
  const Words rest{"--runc-binary=" + client.runtime, "--cgroup=/" + container.name, "--rootfs",
                   container.empty_directory, container.name};
  return {.run = {ctr + common_options(container, "options=bind:ro") + rest + container.command},
          .remove = {ctr + Words{"task", "rm", "--force", container.name},
                     ctr + Words{"container", "rm", container.name}},
          .tidy = {ctr + Words{"namespace", "rm", kCtrNamespace}}};
}

}  // namespace

ContainerCommands commands_for(const Client& client, const ContainerRequest& container) {
  if (client.kind == Client::Kind::kPodman) return podman_commands(client, container);
  if (client.kind == Client::Kind::kDocker) return docker_commands(client, container);
  return ctr_commands(client, container);
}

std::string reason_in(std::string_view errors) {
  std::vector<std::string_view> lines = sys::split(errors, "\n");
  // Docker ends with a pointer to its help.
  std::erase_if(lines,
                [](std::string_view line) { return line.starts_with("See '") || line.starts_with("Run '"); });
  return lines.empty() ? "it gave no reason" : std::string{sys::trim(lines.back())};
}

}  // namespace jobhook::engine
