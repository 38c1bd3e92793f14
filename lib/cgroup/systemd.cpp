#include "lib/cgroup/systemd.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <systemd/sd-bus.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <utility>

#include "lib/sys/clock.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/names.h"
#include "lib/sys/text.h"

// Loading libsystemd and all that it needs takes longer than a whole hook call that has no use for it.
#define SD_BUS(function) \
  reinterpret_cast<decltype(&::sd_bus_##function)>(libsystemd_symbol("sd_bus_" #function))

namespace jobhook::cgroup {
namespace {

constexpr const char* kService = "org.freedesktop.systemd1";
constexpr const char* kObject = "/org/freedesktop/systemd1";
constexpr const char* kInterface = "org.freedesktop.systemd1.Manager";
constexpr const char* kNoSuchUnit = "org.freedesktop.systemd1.NoSuchUnit";
constexpr std::string_view kBuildRequest = "build a request to systemd";
constexpr sys::Duration kManagerPatience = 30s;

void* libsystemd_symbol(const char* name) {
  static void* const library = ::dlopen("libsystemd.so.0", RTLD_LAZY);
  void* symbol = library != nullptr ? ::dlsym(library, name) : nullptr;
  if (symbol == nullptr) sys::fail("cannot load {} from libsystemd.so.0; install libsystemd", name);
  return symbol;
}

void check(int result, std::string_view operation) {
  errno = -result;
  if (result < 0) sys::fail_errno("{}", operation);
}

void append_value(sd_bus_message* message, const char* name, const Systemd::Value& value) {
  const auto append = SD_BUS(message_append);
  if (const auto* number = std::get_if<uint64_t>(&value))
    return check(append(message, "(sv)", name, "t", *number), kBuildRequest);
  if (const auto* flag = std::get_if<bool>(&value))
    return check(append(message, "(sv)", name, "b", int{*flag}), kBuildRequest);
  if (const auto* text = std::get_if<std::string>(&value))
    return check(append(message, "(sv)", name, "s", text->c_str()), kBuildRequest);
  const auto& pids = std::get<std::vector<pid_t>>(value);
  check(SD_BUS(message_open_container)(message, 'r', "sv"), kBuildRequest);
  check(append(message, "s", name), kBuildRequest);
  check(SD_BUS(message_open_container)(message, 'v', "au"), kBuildRequest);
  check(SD_BUS(message_append_array)(message, 'u', pids.data(), pids.size() * sizeof(pid_t)), kBuildRequest);
  check(SD_BUS(message_close_container)(message), kBuildRequest);
  check(SD_BUS(message_close_container)(message), kBuildRequest);
}

void append_properties(sd_bus_message* message, const Systemd::Properties& properties) {
  check(SD_BUS(message_open_container)(message, 'a', "(sv)"), kBuildRequest);
  for (const auto& [name, value] : properties) append_value(message, name, value);
  check(SD_BUS(message_close_container)(message), kBuildRequest);
}

// The manager's own socket needs no broker, and sends its signals without being asked.
std::string socket_of(const sys::User& user) {
  if (user.is_root()) return "/run/systemd/private";
  std::string path = fmt::format("/run/user/{}/systemd/private", user.uid);
  if (!sys::exists(path)) {
    throw sys::Error{sys::Problem{
        sys::Problem::Kind::kNoUserManager,
        fmt::format("there is no user bus: the systemd manager of user {} is not running", user.uid),
        fmt::format("log in, or run `loginctl enable-linger {}`", user.uid)}};
  }
  return path;
}

}  // namespace

Systemd::Systemd(const sys::User& user) : bus_{nullptr, SD_BUS(close_unref)} {
  const std::string socket = socket_of(user);
  const std::string operation = "connect to systemd at " + socket;
  sd_bus* bus = nullptr;
  check(SD_BUS(new)(&bus), operation);
  bus_.reset(bus);
  check(SD_BUS(set_address)(bus, ("unix:path=" + socket).c_str()), operation);
  check(SD_BUS(start)(bus), operation);
}

Systemd::~Systemd() = default;

Systemd::Message Systemd::request(const char* method) {
  sd_bus_message* message = nullptr;
  check(SD_BUS(message_new_method_call)(bus_.get(), &message, kService, kObject, kInterface, method),
        "reach systemd");
  return {message, SD_BUS(message_unref)};
}

Systemd::Message Systemd::send(const Message& message, const std::string& purpose, const char* tolerated) {
  sd_bus_error error{};
  sd_bus_message* reply = nullptr;
  const int result = SD_BUS(call)(bus_.get(), message.get(), kManagerPatience / 1us, &error, &reply);
  const bool failed = result < 0 && (tolerated == nullptr || SD_BUS(error_has_name)(&error, tolerated) == 0);
  const std::string cause = error.message != nullptr ? error.message : std::strerror(-result);
  SD_BUS(error_free)(&error);
  if (failed) sys::fail("cannot have systemd {}: {}", purpose, cause);
  return {reply, SD_BUS(message_unref)};
}

void Systemd::await_later(const Message& reply, const std::string& unit) {
  const char* job = nullptr;
  check(SD_BUS(message_read)(reply.get(), "o", &job), "read systemd's answer");
  queued_[job] = unit;
}

bool Systemd::start(const std::string& unit, const Properties& properties) {
  const Message message = request("StartTransientUnit");
  check(SD_BUS(message_append)(message.get(), "ss", unit.c_str(), "replace"), kBuildRequest);
  append_properties(message.get(), properties);
  check(SD_BUS(message_append)(message.get(), "a(sa(sv))", 0), kBuildRequest);
  const Message reply = send(message, "start " + unit, "org.freedesktop.systemd1.UnitExists");
  if (reply) await_later(reply, unit);
  return reply != nullptr;
}

void Systemd::start_scope(std::string_view prefix, const std::string& slice, std::vector<pid_t> pids) {
  const auto has_exited = [](pid_t pid) {
    return sys::read_kernel_file(fmt::format("/proc/{}/statm", pid)).value_or("0 ").starts_with("0 ");
  };
  while (!pids.empty()) {
    // Without Delegate, one OOM kill makes systemd stop the rest of the scope. Without TasksMax, it sets one.
    Properties properties{{"PIDs", pids},
                          {"Delegate", true},
                          {"TasksMax", UINT64_MAX},
                          {"CollectMode", std::string{"inactive-or-failed"}}};
    if (!slice.empty()) properties.emplace_back("Slice", slice);
    try {
      const std::string unit = fmt::format("{}-{}.scope", prefix, sys::random_id(12));
      start(unit, properties);
      settle();
      // The kernel moves no process that is exiting, and systemd never ends a scope that was always empty.
      if (!has_processes(unit)) stop(unit);
      return settle();
    } catch (const sys::Error&) {
      // systemd refuses them all if one has exited meanwhile.
      if (std::erase_if(pids, has_exited) == 0) throw;
    }
  }
}

bool Systemd::has_processes(const std::string& unit) {
  const Message message = request("GetUnitProcesses");
  check(SD_BUS(message_append)(message.get(), "s", unit.c_str()), kBuildRequest);
  const Message reply = send(message, "list the processes of " + unit, kNoSuchUnit);
  if (!reply) return false;
  check(SD_BUS(message_enter_container)(reply.get(), 'a', "(sus)"), "read systemd's answer");
  return SD_BUS(message_at_end)(reply.get(), 0) <= 0;
}

void Systemd::set_properties(const std::string& unit, const Properties& properties) {
  const Message message = request("SetUnitProperties");
  check(SD_BUS(message_append)(message.get(), "sb", unit.c_str(), /*runtime=*/1), kBuildRequest);
  append_properties(message.get(), properties);
  send(message, "limit " + unit, nullptr);
}

void Systemd::stop(const std::string& unit) {
  const Message message = request("StopUnit");
  check(SD_BUS(message_append)(message.get(), "ss", unit.c_str(), "replace"), kBuildRequest);
  if (const Message reply = send(message, "stop " + unit, kNoSuchUnit)) await_later(reply, unit);
}

void Systemd::settle() {
  const sys::Instant deadline = sys::now() + kManagerPatience;
  while (!queued_.empty()) {
    if (sys::now() >= deadline)
      sys::fail("systemd is still busy with {}; see `systemctl list-jobs`", queued_.begin()->second);
    sd_bus_message* received = nullptr;
    const int progress = SD_BUS(process)(bus_.get(), &received);
    const Message message{received, SD_BUS(message_unref)};
    check(progress, "hear from systemd");
    if (progress == 0) SD_BUS(wait)(bus_.get(), 1s / 1us);
    if (!message || SD_BUS(message_is_signal)(received, kInterface, "JobRemoved") <= 0) continue;
    uint32_t id = 0;
    const char* job = nullptr;
    const char* unit = nullptr;
    const char* result = nullptr;
    check(SD_BUS(message_read)(received, "uoss", &id, &job, &unit, &result), "hear from systemd");
    if (queued_.erase(job) != 0 && std::string_view{result} != "done") {
      sys::fail("systemd's job for {} ended as \"{}\"; see the journal", unit, result);
    }
  }
}

bool system_unit_has_filters(const std::string& unit) {
  const char* type = unit.ends_with(".service") ? "Service" : unit.ends_with(".scope") ? "Scope" : "Slice";
  if (!unit.ends_with("." + sys::lower(type))) return false;
  const std::string interface = fmt::format("{}.{}", kService, type);
  sd_bus* opened = nullptr;
  char* text = nullptr;
  if (SD_BUS(open_system)(&opened) < 0) return true;
  const std::unique_ptr<sd_bus, sd_bus* (*)(sd_bus*)> bus{opened, SD_BUS(close_unref)};
  const auto take_text = [&] {
    return std::string{std::unique_ptr<char, void (*)(void*)>{text, std::free}.get()};
  };
  check(SD_BUS(path_encode)("/org/freedesktop/systemd1/unit", unit.c_str(), &text), "name a unit");
  const std::string object = take_text();
  if (SD_BUS(get_property_string)(opened, kService, object.c_str(), interface.c_str(), "DevicePolicy",
                                  nullptr, &text) < 0 ||
      take_text() != "auto")
    return true;
  constexpr auto kLists = std::to_array<std::pair<const char*, const char*>>({{"DeviceAllow", "a(ss)"},
                                                                              {"IPAddressDeny", "a(iayu)"},
                                                                              {"SocketBindDeny", "a(iiqq)"},
                                                                              {"IPIngressFilterPath", "as"},
                                                                              {"IPEgressFilterPath", "as"},
                                                                              {"BPFProgram", "a(ss)"}});
  return std::ranges::any_of(kLists, [&](const auto& list) {
    sd_bus_message* reply = nullptr;
    // An older systemd lacks some.
    if (SD_BUS(get_property)(opened, kService, object.c_str(), interface.c_str(), list.first, nullptr, &reply,
                             list.second) < 0)
      return false;
    const std::unique_ptr<sd_bus_message, sd_bus_message* (*)(sd_bus_message*)> owned{reply,
                                                                                      SD_BUS(message_unref)};
    return SD_BUS(message_enter_container)(reply, 'a', list.second + 1) > 0 &&
           SD_BUS(message_at_end)(reply, 0) == 0;
  });
}

}  // namespace jobhook::cgroup
