#include "lib/oci/spec.h"

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>

#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::oci {
namespace {

const Json& member(const Json& object, const char* key) {
  static const Json kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

std::string text_of(const Json& value) { return value.is_string() ? value.get<std::string>() : ""; }

std::vector<std::string> texts_of(const Json& list) {
  std::vector<std::string> texts;
  for (const Json& value : list) texts.push_back(text_of(value));
  return texts;
}

// A member of the last mount at `destination`, which hides the others.
std::string text_in_mount(const Json& mounts, std::string_view destination, const char* key) {
  std::string text;
  for (const Json& mount : mounts) {
    if (text_of(member(mount, "destination")) == destination) text = text_of(member(mount, key));
  }
  return text;
}

template <typename Predicate>
bool any(const Json& list, Predicate predicate) {
  return std::any_of(list.begin(), list.end(), predicate);
}

// The array in `slot`, which is made if it is absent or null.
Json::array_t& list_in(Json& slot) {
  if (slot.is_null()) slot = Json::array();
  return slot.get_ref<Json::array_t&>();
}

gid_t gid_of(const Json& value) { return value.is_number_unsigned() ? value.get<gid_t>() : 0; }

// Checks the members that jobhook adds to.
void check_types(const Json& spec, std::string_view subject) {
  const auto check = [&](const Json& parent, const char* key, Json::value_t type) {
    if (const Json& value = member(parent, key); !value.is_null() && value.type() != type) {
      sys::refuse("{}: {} is not a JSON {}; check what produced it", subject, sys::quote(key),
                  Json(type).type_name());
    }
  };
  for (const char* key : {"linux", "process", "hooks"}) check(spec, key, Json::value_t::object);
  check(spec, "mounts", Json::value_t::array);
  const Json& process = member(spec, "process");
  check(process, "user", Json::value_t::object);
  check(member(process, "user"), "additionalGids", Json::value_t::array);
  const Json& hooks = member(spec, "hooks");
  for (const auto& stage : hooks.items()) check(hooks, stage.key().c_str(), Json::value_t::array);
}

}  // namespace

Spec::Spec(std::string_view text, std::string_view subject)
    : json_(parse_document(text, subject)), annotations_{annotations_of(json_, subject)} {
  check_types(json_, subject);
}

Spec Spec::of_bundle(const std::string& bundle) {
  const std::string path = bundle + "/config.json";
  const auto text = sys::read_file(path, kLargestDocument);
  if (!text) sys::refuse("{} does not exist; the bundle must be the container's own", sys::quote(path));
  return {*text, sys::printable(path)};
}

const Json& Spec::at(std::initializer_list<const char*> path) const {
  const Json* node = &json_;
  for (const char* key : path) node = &member(*node, key);
  return *node;
}

std::string Spec::cgroups_path() const { return text_of(at({"linux", "cgroupsPath"})); }

std::string Spec::rootfs(const std::string& bundle) const {
  const std::string path = text_of(at({"root", "path"}));
  return path.starts_with('/') ? path : bundle + "/" + path;
}

bool Spec::makes_namespace(std::string_view type) const {
  return any(at({"linux", "namespaces"}), [&](const Json& entry) {
    return text_of(member(entry, "type")) == type && text_of(member(entry, "path")).empty();
  });
}

bool Spec::has_namespace(std::string_view type) const {
  return any(at({"linux", "namespaces"}),
             [&](const Json& entry) { return text_of(member(entry, "type")) == type; });
}

std::optional<gid_t> Spec::gid_outside(gid_t gid) const {
  if (!has_namespace("user")) return gid;
  for (const Json& range : at({"linux", "gidMappings"})) {
    const auto first = gid_of(member(range, "containerID"));
    if (gid >= first && gid - first < gid_of(member(range, "size")))
      return gid_of(member(range, "hostID")) + (gid - first);
  }
  return std::nullopt;
}

bool Spec::has_hook(const char* stage, std::string_view argument) const {
  return any(at({"hooks", stage}), [&](const Json& hook) {
    return any(member(hook, "args"), [&](const Json& given) { return text_of(given) == argument; });
  });
}

bool Spec::mounts_tmpfs_at(std::string_view destination) const {
  return text_in_mount(at({"mounts"}), destination, "type") == "tmpfs";
}

std::vector<Spec::Bind> Spec::binds() const {
  std::vector<Bind> found;
  for (const Json& mount : at({"mounts"})) {
    const Json& options = member(mount, "options");
    if (const std::string source = text_of(member(mount, "source")); source.starts_with('/'))
      found.push_back({source, text_of(member(mount, "destination")),
                       sys::has(options, "shared") || sys::has(options, "rshared")});
  }
  return found;
}

bool Spec::runs_as_root() const { return at({"process", "user", "uid"}) == 0; }

std::string Spec::mount_label() const { return text_of(at({"linux", "mountLabel"})); }

std::string Spec::source_of(std::string_view destination) const {
  return text_in_mount(at({"mounts"}), destination, "source");
}

std::vector<std::string> Spec::arguments() const { return texts_of(at({"process", "args"})); }

std::vector<std::string> Spec::environment() const { return texts_of(at({"process", "env"})); }

std::string Spec::working_directory() const { return text_of(at({"process", "cwd"})); }

std::optional<uint64_t> Spec::memory_limit() const {
  const Json& limit = at({"linux", "resources", "memory", "limit"});  // Both -1 and 0 are none.
  return limit.is_number_unsigned() && limit != 0 ? std::optional{limit.get<uint64_t>()} : std::nullopt;
}

int Spec::oom_score_adj() const {
  const Json& score = at({"process", "oomScoreAdj"});
  return score.is_number_integer() ? score.get<int>() : 0;
}

void Spec::set_oom_score_adj(int score) { json_["process"]["oomScoreAdj"] = score; }

void Spec::annotate(const std::string& key, const std::string& value) {
  json_["annotations"][key] = value;
  annotations_[key] = value;
}

void Spec::set_cgroups_path(const std::string& path) { json_["linux"]["cgroupsPath"] = path; }

void Spec::add_gid(gid_t gid) { list_in(json_["process"]["user"]["additionalGids"]).emplace_back(gid); }

void Spec::remove_from_environment(const std::function<bool(std::string_view, std::string_view)>& matches) {
  if (!at({"process", "env"}).is_array()) return;
  std::erase_if(list_in(json_["process"]["env"]), [&](const Json& entry) {
    const std::string text = text_of(entry);
    const size_t equals = text.find('=');
    return equals != std::string::npos && matches(text.substr(0, equals), text.substr(equals + 1));
  });
}

void Spec::bind_file(const std::string& source, const std::string& destination) {
  if (source_of(destination).empty()) return bind(source, destination);
  for (Json& mount : list_in(json_["mounts"])) {
    if (text_of(member(mount, "destination")) == destination) mount["source"] = source;
  }
}

void Spec::join_namespace(std::string_view type, const std::string& path) {
  for (Json& entry : list_in(json_["linux"]["namespaces"])) {
    if (text_of(member(entry, "type")) == type) entry["path"] = path;
  }
}

void Spec::remove_mounts_of_type(std::string_view type) {
  std::erase_if(list_in(json_["mounts"]),
                [&](const Json& mount) { return text_of(member(mount, "type")) == type; });
}

void Spec::bind(const std::string& source, const std::string& destination) {
  auto& mounts = list_in(json_["mounts"]);
  const auto destination_of = [](const Json& mount) { return text_of(member(mount, "destination")); };
  std::erase_if(mounts, [&](const Json& mount) { return destination_of(mount) == destination; });
  // Mounts are made in order, so it must come before any beneath it.
  const auto beneath = std::ranges::find_if(
      mounts, [&](const Json& mount) { return sys::is_within(destination_of(mount), destination); });
  mounts.insert(beneath, Json{{"destination", destination},
                              {"type", "bind"},
                              {"source", source},
                              {"options", {"rbind", "rprivate", "nosuid", "nodev"}}});
}

void Spec::add_hook(const std::string& stage, const std::string& path,
                    const std::vector<std::string>& arguments) {
  auto& hooks = list_in(json_["hooks"][stage]);
  std::erase_if(hooks, [&](const Json& hook) {
    const Json& given = member(hook, "args");
    return given.is_array() && given.size() >= 2 && given[0] == arguments.at(0) &&
           given[1] == arguments.at(1);
  });
  hooks.push_back({{"path", path}, {"args", arguments}});
}

bool is_unique_id(std::string_view id) {
  return id.size() == 64 && id.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace jobhook::oci
