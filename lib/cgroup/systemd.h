#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "lib/sys/user.h"

struct sd_bus;
struct sd_bus_message;

namespace jobhook::cgroup {

// A connection to the user's systemd manager. Starts and stops are queued; `settle` waits for them.
class Systemd {
 public:
  using Value = std::variant<uint64_t, bool, std::string, std::vector<pid_t>>;
  using Properties = std::vector<std::pair<const char*, Value>>;

  explicit Systemd(const sys::User& user);
  Systemd(const Systemd&) = delete;
  Systemd& operator=(const Systemd&) = delete;
  ~Systemd();

  // Returns false if the unit exists already.
  bool start(const std::string& unit, const Properties& properties);
  // Puts processes in a new scope, which goes when they have. An empty slice is the manager's default.
  // Waits until they are there. One that has exited is no error.
  void start_scope(std::string_view prefix, const std::string& slice, std::vector<pid_t> pids);
  void set_properties(const std::string& unit, const Properties& properties);
  void stop(const std::string& unit);
  void settle();

 private:
  using Message = std::unique_ptr<sd_bus_message, sd_bus_message* (*)(sd_bus_message*)>;
  Message request(const char* method);
  // Empty if the manager answers with the error `tolerated`.
  Message send(const Message& message, const std::string& purpose, const char* tolerated);
  void await_later(const Message& reply, const std::string& unit);
  bool has_processes(const std::string& unit);

  std::unique_ptr<sd_bus, sd_bus* (*)(sd_bus*)> bus_;
  std::map<std::string, std::string> queued_;  // The unit of each job, by the job's object path.
};

// Whether the system's manager filters the devices or the network of this unit, or can't be asked.
bool system_unit_has_filters(const std::string& unit);

}  // namespace jobhook::cgroup
