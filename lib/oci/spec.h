#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/oci/document.h"

namespace jobhook::oci {

// A container's config.json. What jobhook does not know of passes through unchanged.
class Spec {
 public:
  Spec(std::string_view text, std::string_view subject);
  static Spec of_bundle(const std::string& bundle);

  [[nodiscard]] const Annotations& annotations() const { return annotations_; }
  [[nodiscard]] std::string cgroups_path() const;
  [[nodiscard]] std::string rootfs(const std::string& bundle) const;
  // Whether the runtime is to make a new namespace of this type, rather than share or join one.
  [[nodiscard]] bool makes_namespace(std::string_view type) const;
  [[nodiscard]] bool has_namespace(std::string_view type) const;
  // What a gid in the container stands for in the runtime's user namespace, if it is mapped.
  [[nodiscard]] std::optional<gid_t> gid_outside(gid_t gid) const;
  // Whether a hook at `stage` has this among its arguments.
  [[nodiscard]] bool has_hook(const char* stage, std::string_view argument) const;
  [[nodiscard]] bool mounts_tmpfs_at(std::string_view destination) const;
  struct Bind {
    std::string source;
    std::string destination;
    bool is_shared = false;  // What is mounted beneath it reaches the host.
  };
  // The mounts whose source is an absolute path.
  [[nodiscard]] std::vector<Bind> binds() const;
  [[nodiscard]] bool runs_as_root() const;
  [[nodiscard]] std::string mount_label() const;
  // Empty if nothing is mounted there.
  [[nodiscard]] std::string source_of(std::string_view destination) const;
  [[nodiscard]] std::vector<std::string> arguments() const;
  [[nodiscard]] std::vector<std::string> environment() const;
  [[nodiscard]] std::string working_directory() const;
  [[nodiscard]] std::optional<uint64_t> memory_limit() const;
  [[nodiscard]] int oom_score_adj() const;  // 0 if it has none.

  void annotate(const std::string& key, const std::string& value);
  void set_cgroups_path(const std::string& path);
  void set_oom_score_adj(int score);
  void add_gid(gid_t gid);
  void remove_from_environment(
      const std::function<bool(std::string_view name, std::string_view value)>& matches);
  // The mounts at `destination` get this source, or else a mount of this file is added there.
  void bind_file(const std::string& source, const std::string& destination);
  // The container must have a namespace of this type.
  void join_namespace(std::string_view type, const std::string& path);
  void remove_mounts_of_type(std::string_view type);
  // Takes the place of any mount at `destination`.
  void bind(const std::string& source, const std::string& destination);
  // Takes the place of any hook at `stage` with the same first two arguments.
  void add_hook(const std::string& stage, const std::string& path, const std::vector<std::string>& arguments);

  [[nodiscard]] std::string text() const { return sys::to_text(json_); }

 private:
  // Null where the path leads nowhere.
  [[nodiscard]] const Json& at(std::initializer_list<const char*> path) const;

  Json json_;
  Annotations annotations_;
};

// Whether an engine made up this id, which then never names another container.
bool is_unique_id(std::string_view id);

}  // namespace jobhook::oci
