#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/http/message.h"
#include "lib/job/model/belonging.h"
#include "lib/job/model/run.h"
#include "lib/oci/document.h"

// Docker's API, and podman's additions to it.
namespace jobhook::job {

// The requests that can set work going.
struct ApiCall {
  enum class Kind {
    kOther,
    kCreate,
    kStart,
    kRestart,
    kAttach,  // podman has the runtime create a container as soon as a client attaches to it.
    kExec,
    kPlayKube,
    kBuild,
    kBuildKit,
    kSession,  // BuildKit calls the client back through it.
    kSolve,
    kGatewaySolve,
    kGatewayContainer,
    kNetwork,
    kService,
  };
  Kind kind = Kind::kOther;
  bool is_libpod = false;
  bool is_pod = false;
  std::string name;  // Of the container or the pod.
};
ApiCall classify_call(const http::Request& request);

// What the engine says of a container.
struct ContainerInfo {
  std::string id;
  std::string name;
  std::string image;
  std::string pod;
  oci::Annotations labels;
  std::optional<sys::WallTime> created_at;
  LastStart last;
  pid_t pid = 0;

  // Whether it is the one that Testcontainers starts to clean up after tests.
  [[nodiscard]] bool is_reaper() const;
};
std::string container_target(const std::string& name, bool is_libpod);
ContainerInfo parse_container_info(std::string_view body);
// The labels in a request to create a container. None if it can't be read, which is the engine's to judge.
oci::Annotations labels_to_create(std::string_view body);

std::string pod_target(const std::string& name);
struct PodInfo {
  std::string infra;
  std::vector<std::string> containers;
};
PodInfo parse_pod_info(std::string_view body);

// The ids in the response to a request that creates a container, a pod or a network, or plays a Kubernetes
// file.
std::string created_id(std::string_view body);
std::vector<std::string> played_pods(std::string_view body);

struct EngineInfo {
  bool is_podman = false;
  std::string cgroup_driver;
};
EngineInfo parse_engine_info(std::string_view info, std::string_view version);
std::string data_root_in(std::string_view info);
// The `cgroupparent` that puts a build's steps beneath a level, if this engine can be given one.
std::optional<std::string> build_parent(const EngineInfo& engine, const Tree& tree, const std::string& level,
                                        const std::string& build);

}  // namespace jobhook::job
