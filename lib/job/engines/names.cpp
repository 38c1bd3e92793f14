#include "lib/job/engines/names.h"

#include <csignal>
#include <vector>

#include "lib/config/units.h"
#include "lib/job/engines/buildkit.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

using Name = std::optional<std::string>;

constexpr const char* kBuildStepName = "build-step";

Json engines_file(const std::string& path) {
  return Json::parse(sys::read_kernel_file(path).value_or(""), nullptr, /*allow_exceptions=*/false);
}

Name text_at(const Json& json, const char* pointer) {
  const Json::json_pointer where{pointer};
  return json.contains(where) && json[where].is_string() ? Name{json[where]} : std::nullopt;
}

// Docker keeps a container's settings beside the file that it mounts at /etc/hostname.
Json dockers_settings(const std::string& id, const oci::Spec& spec) {
  for (const auto& [source, destination, is_shared] : spec.binds()) {
    const std::string folder = sys::parent_of(source);
    // One that shares another's network has that one's file.
    if (source.ends_with("/hostname") && oci::is_unique_id(sys::base_name(folder)))
      return engines_file(sys::parent_of(folder) + "/" + id + "/config.v2.json");
  }
  return {};
}

// podman's bundles are STORE/ID/userdata, and the store lists its containers. Those with --rm are listed
// apart.
Json podmans_metadata(const std::string& id, const std::string& bundle) {
  if (!bundle.ends_with(id + "/userdata")) return {};
  for (const char* list : {"/volatile-containers.json", "/containers.json"}) {
    for (const Json& entry : engines_file(sys::parent_of(sys::parent_of(bundle)) + list)) {
      if (text_at(entry, "/id") == id)
        return sys::parse_state(text_at(entry, "/metadata").value_or("")).value_or(Json{});
    }
  }
  return {};
}

// These can come from an image, so they get a name's length at most.
Name first_name(std::initializer_list<Name> candidates) {
  constexpr size_t kLongestName = 512;
  for (const Name& name : candidates) {
    if (name && !name->empty()) return sys::valid_utf8(name->substr(0, kLongestName));
  }
  return std::nullopt;
}

std::optional<int> stop_signal_named(const Name& name) {
  try {
    const int signal = name ? config::parse_signal(*name, "") : SIGTERM;
    return signal == SIGTERM ? std::nullopt : std::optional{signal};
  } catch (const sys::Refusal&) {
    return std::nullopt;  // It is the engine's to refuse.
  }
}

}  // namespace

ContainerNames describe_container(const std::string& id, const std::string& bundle,
                                  const oci::Annotations& annotations, const std::optional<oci::Spec>& spec) {
  const bool has_engine = oci::is_unique_id(id) && spec;
  const Json docker = has_engine ? dockers_settings(id, *spec) : Json{};
  const Json podman = has_engine ? podmans_metadata(id, bundle) : Json{};
  const auto annotation = [&](std::initializer_list<const char*> keys) {
    return oci::first_of(annotations, keys);
  };
  return {
      {.name = first_name(
           {annotation({"io.kubernetes.cri.container-name", "io.kubernetes.container.name", "nerdctl/name"}),
            sys::base_name(text_at(docker, "/Name").value_or("")), text_at(podman, "/name"),
            is_build_steps_bundle(bundle) ? Name{kBuildStepName} : std::nullopt}),
       .image = first_name({annotation({"io.kubernetes.cri.image-name", "io.kubernetes.cri-o.ImageName"}),
                            text_at(docker, "/Config/Image"), text_at(podman, "/image-name")}),
       .pod = first_name({annotation({"io.kubernetes.cri.sandbox-name", "io.kubernetes.pod.name"})})},
      stop_signal_named(first_name(
          {annotation({"org.opencontainers.image.stopSignal"}), text_at(docker, "/Config/StopSignal")}))};
}

}  // namespace jobhook::job
