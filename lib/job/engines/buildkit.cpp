#include "lib/job/engines/buildkit.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "lib/engine/docker.h"
#include "lib/http/message.h"
#include "lib/process/stat.h"
#include "lib/process/tree.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

constexpr std::string_view kMarkPrefix = "jobhook-";
constexpr size_t kMessageHead = 5;  // Whether it is compressed, and its size.
// Every stream has room for 65,535 bytes before the server has to make more.
constexpr size_t kLargestMarked = 65000;

struct SolveFields {
  uint64_t definition;
  uint64_t frontend;
  uint64_t options;
};

// BuildKit reads them in any letter case, and an ARG instruction only in its own. Empty if both are taken.
std::string_view free_argument(std::string_view request) {
  const std::string text = sys::lower(request);
  for (const std::string_view name : {"fTp_PrOxY", "aLl_PrOxY"}) {
    if (!sys::contains(text, sys::lower(name))) return name;
  }
  return {};
}

std::optional<uint64_t> take_varint(std::string_view& bytes) {
  uint64_t number = 0;
  for (unsigned shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<unsigned char>(bytes.front());
    bytes.remove_prefix(1);
    number |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return number;
  }
  return std::nullopt;
}

// The numbers of the fields that begin in this part of a protobuf message. These have only numbers and bytes.
std::set<uint64_t> fields_in(std::string_view bytes) {
  std::set<uint64_t> fields;
  while (const auto key = take_varint(bytes)) {
    const uint64_t value = take_varint(bytes).value_or(0);
    if (value > 0) fields.insert(*key >> 3);
    if ((*key & 7) == 2) bytes.remove_prefix(std::min<uint64_t>(value, bytes.size()));
  }
  return fields;
}

// For fewer than 128 bytes.
std::string bytes_field(uint64_t number, std::string_view bytes) {
  return std::string{static_cast<char>(number << 3 | 2), static_cast<char>(bytes.size())}.append(bytes);
}

bool is_wrapping_dockerd(const std::optional<process::Stat>& stat) {
  const std::string setting = std::string{engine::kStepRuntimeVariable} + "=";
  return stat && stat->name == "dockerd" &&
         std::ranges::any_of(process::read_environment(stat->pid), [&](const std::string& entry) {
           return entry.starts_with(setting) && engine::Wrapper::is_named_by(entry.substr(setting.size()));
         });
}

}  // namespace

bool has_steps_wrapped(pid_t listener) {
  if (const auto stat = process::read_stat(listener); !stat || stat->name == "dockerd")
    return is_wrapping_dockerd(stat);
  // systemd has made the socket.
  std::vector<process::Stat> daemons = process::children(listener);
  std::erase_if(daemons, [](const process::Stat& stat) { return stat.name != "dockerd"; });
  return !daemons.empty() && std::ranges::all_of(daemons, is_wrapping_dockerd);
}

Marking mark_solve(std::string& piece, SolveCall call, const std::optional<std::string>& mark, size_t room) {
  const SolveFields numbers = call == SolveCall::kControl ? SolveFields{2, 6, 7} : SolveFields{1, 2, 3};
  if (piece.size() < kMessageHead || piece.front() != 0) return Marking::kUnmarked;
  const size_t size = http::big_endian(piece.substr(1, 4));
  const std::set<uint64_t> fields = fields_in(std::string_view{piece}.substr(kMessageHead, size));
  if (fields.contains(numbers.definition)) return Marking::kUnmarked;
  if (!fields.contains(numbers.frontend)) {
    const bool has_seen_enough =
        kMessageHead + size <= piece.size() || fields.upper_bound(numbers.frontend) != fields.end();
    return has_seen_enough ? Marking::kNoWork : Marking::kUnmarked;
  }
  const std::string_view name = free_argument(piece);
  const std::string option =
      bytes_field(numbers.options, bytes_field(1, fmt::format("build-arg:{}", name)) +
                                       bytes_field(2, std::string{kMarkPrefix} + mark.value_or("")));
  if (!mark || name.empty() || size > kLargestMarked || option.size() > room) return Marking::kUnmarked;
  piece.replace(1, 4, http::to_big_endian(size + option.size()) + option);
  return Marking::kMarked;
}

Marking mark_build_target(std::string& target, const std::optional<std::string>& mark) {
  const std::string given = http::parameter_of(target, "buildargs").value_or("");
  Json arguments =
      given.empty() || given == "null" ? Json::object() : sys::parse_state(given).value_or(false);
  const std::string name{free_argument(given)};
  if (!mark || name.empty() || !arguments.is_object()) return Marking::kUnmarked;
  arguments[name] = std::string{kMarkPrefix} + *mark;
  target = http::with_parameter(target, "buildargs", sys::to_text(arguments));
  return Marking::kMarked;
}

std::optional<std::string> take_build_mark(oci::Spec& spec) {
  std::optional<std::string> mark;
  spec.remove_from_environment([&](std::string_view name, std::string_view value) {
    const bool is_mark = sys::is_among(sys::lower(name), "ftp_proxy all_proxy") &&
                         value.starts_with(kMarkPrefix) &&
                         oci::is_unique_id(value.substr(kMarkPrefix.size()));
    if (is_mark) mark = value.substr(kMarkPrefix.size());
    return is_mark;
  });
  return mark;
}

bool is_build_steps_bundle(std::string_view bundle) {
  return sys::parent_of(bundle).ends_with("/buildkit/executor");
}

}  // namespace jobhook::job
