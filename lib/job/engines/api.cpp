#include "lib/job/engines/api.h"

#include <fmt/format.h>

#include <array>
#include <ctime>
#include <string_view>

#include "lib/oci/spec.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

using CallKind = ApiCall::Kind;

// podman refuses its own requests without a version.
constexpr std::string_view kLibpod = "/v4.0.0/libpod";

// Go reads a key in any letter case. What is missing, or of another type, is null.
Json field_of(const Json& object, std::string_view key) {
  for (auto member = object.begin(); object.is_object() && member != object.end(); ++member) {
    if (sys::lower(member.key()) == sys::lower(key)) return *member;
  }
  return {};
}

std::string text_in(const Json& object, std::string_view key) {
  const Json value = field_of(object, key);
  return value.is_string() ? value.get<std::string>() : "";
}

// As Go writes it: RFC 3339, with any number of decimals, and the year 1 for none.
std::optional<sys::WallTime> time_in(const Json& object, std::string_view key) {
  constexpr int kYear1970 = 70;
  constexpr int kYear2200 = 300;
  const std::string text = text_in(object, key);
  std::tm fields{};
  const char* rest = ::strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &fields);
  if (rest == nullptr || fields.tm_year < kYear1970 || fields.tm_year > kYear2200) return std::nullopt;
  std::chrono::nanoseconds fraction{};
  if (*rest == '.') {
    for (std::chrono::nanoseconds unit = 100ms; sys::is_digit(*++rest); unit /= 10)
      fraction += (*rest - '0') * unit;
  }
  std::tm zone{};
  if (::strptime(rest, "%z", &zone) == nullptr) return std::nullopt;
  return sys::WallTime{std::chrono::seconds{::timegm(&fields) - zone.tm_gmtoff} + fraction};
}

oci::Annotations labels_in(const Json& object) {
  const Json given = field_of(object, "Labels");
  oci::Annotations labels;
  for (const auto& [key, value] : given.items()) {
    if (value.is_string()) labels[key] = value;
  }
  return labels;
}

// An id becomes a file's name.
std::string id_in(const Json& object, std::string_view key = "Id") {
  const std::string id = text_in(object, key);
  return oci::is_unique_id(id) ? id : "";
}

std::vector<std::string> ids_in(const Json& list) {
  std::vector<std::string> ids;
  for (const Json& object : list) {
    if (std::string id = id_in(object); !id.empty()) ids.push_back(std::move(id));
  }
  return ids;
}

Json document_in(std::string_view body) { return sys::parse_state(body).value_or(Json{}); }

CallKind kind_at(std::string_view path, const http::Request& request) {
  if (path == "/containers/create" || path == "/pods/create") return CallKind::kCreate;
  if (path == "/play/kube" || path == "/kube/play") return CallKind::kPlayKube;
  if (path == "/services/create") return CallKind::kService;
  if (path == "/networks/create") return CallKind::kNetwork;
  if (path == "/session") return CallKind::kSession;
  if (path == "/moby.buildkit.v1.Control/Solve") return CallKind::kSolve;
  if (path == "/moby.buildkit.v1.frontend.LLBBridge/Solve") return CallKind::kGatewaySolve;
  if (path == "/moby.buildkit.v1.frontend.LLBBridge/NewContainer") return CallKind::kGatewayContainer;
  if (path == "/build" || path == "/local/build")
    return http::parameter_of(request.target, "version") == "2" ? CallKind::kBuildKit : CallKind::kBuild;
  if (!path.starts_with("/containers/") && !path.starts_with("/pods/")) return CallKind::kOther;
  if (path.ends_with("/start") || path.ends_with("/init")) return CallKind::kStart;
  if (path.ends_with("/attach")) return CallKind::kAttach;
  if (path.ends_with("/restart")) return CallKind::kRestart;
  return path.ends_with("/exec") ? CallKind::kExec : CallKind::kOther;
}

}  // namespace

ApiCall classify_call(const http::Request& request) {
  if (request.method != "POST") return {};
  const std::string whole = http::path_of(request.target);
  std::string_view path = whole;
  if (path.size() > 2 && path.starts_with("/v") && sys::is_digit(path[2]))
    path.remove_prefix(std::min(path.find('/', 1), path.size()));
  const bool is_libpod = path.starts_with("/libpod/");
  if (is_libpod) path.remove_prefix(path.find('/', 1));
  ApiCall call{kind_at(path, request), is_libpod, path.starts_with("/pods/")};
  // Docker's names can hold slashes.
  if (const size_t first = path.find('/', 1); first < path.rfind('/'))
    call.name = path.substr(first + 1, path.rfind('/') - first - 1);
  return call;
}

std::string container_target(const std::string& name, bool is_libpod) {
  return fmt::format("{}/containers/{}", is_libpod ? kLibpod : "", http::escaped(name));
}

ContainerInfo parse_container_info(std::string_view body) {
  const Json info = document_in(body);
  const Json config = field_of(info, "Config");
  const Json state = field_of(info, "State");
  return {
      .id = id_in(info),
      .name = sys::base_name(text_in(info, "Name")),
      .image = text_in(config, "Image"),
      .pod = id_in(info, "Pod"),
      .labels = labels_in(config),
      .created_at = time_in(info, "Created"),
      .last = {field_of(state, "Running") == true, time_in(state, "StartedAt"), time_in(state, "FinishedAt")},
      .pid = field_of(state, "Pid").is_number_unsigned() ? field_of(state, "Pid").get<pid_t>() : 0};
}

bool ContainerInfo::is_reaper() const {
  return labels.contains("org.testcontainers.ryuk") || name.starts_with("testcontainers-ryuk-");
}

oci::Annotations labels_to_create(std::string_view body) { return labels_in(document_in(body)); }

std::string pod_target(const std::string& name) {
  return fmt::format("{}/pods/{}", kLibpod, http::escaped(name));
}

PodInfo parse_pod_info(std::string_view body) {
  const Json info = document_in(body);
  return {id_in(info, "InfraContainerID"), ids_in(field_of(info, "Containers"))};
}

std::string created_id(std::string_view body) { return id_in(document_in(body)); }

std::vector<std::string> played_pods(std::string_view body) {
  return ids_in(field_of(document_in(body), "Pods"));
}

EngineInfo parse_engine_info(std::string_view info, std::string_view version) {
  return {sys::contains(version, "Podman Engine"), text_in(document_in(info), "CgroupDriver")};
}

std::string data_root_in(std::string_view info) { return text_in(document_in(info), "DockerRootDir"); }

std::optional<std::string> build_parent(const EngineInfo& engine, const Tree& tree, const std::string& level,
                                        const std::string& build) {
  if (engine.cgroup_driver != "systemd" && engine.cgroup_driver != "cgroupfs") return std::nullopt;
  // podman takes it for the step's own cgroup, and kills all that is in there afterwards.
  if (engine.is_podman || engine.cgroup_driver == "cgroupfs") return level + "/" + build;
  return tree.manager == cgroup::Manager::kSystemd ? std::optional{sys::base_name(level)} : std::nullopt;
}

}  // namespace jobhook::job
