#include "lib/trace/session.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lib/sys/error.h"
#include "lib/sys/names.h"
#include "lib/sys/text.h"
#include "lib/trace/selection.h"

namespace jobhook::trace {
namespace {

constexpr size_t kMostChannels = 16;
constexpr size_t kMostEvents = 1024;
constexpr size_t kLongestChannelName = 32;
constexpr size_t kMostSnapshots = 1000;
constexpr size_t kMostUnaskedSnapshots = 8;
constexpr uint64_t kMiB = uint64_t{1} << 20;
constexpr uint64_t kLargestBuffers = 4096 * kMiB;
constexpr std::array kContexts{"pid", "tid", "procname", "step"};

uint64_t buffer_size(std::optional<uint64_t> asked) {
  const auto cpus = static_cast<uint64_t>(::sysconf(_SC_NPROCESSORS_ONLN));
  // 4 MiB hold 0.4 s of one CPU's events at 100,000 a second.
  if (!asked) return std::clamp(std::bit_floor(128 * kMiB / cpus), kMiB / 2, 4 * kMiB);
  const uint64_t largest = std::min(std::bit_floor(kLargestBuffers / cpus), 512 * kMiB);
  if (*asked > largest) sys::refuse("each CPU gets a buffer of that size; give at most {}M", largest / kMiB);
  return std::bit_ceil(std::max<uint64_t>(*asked, ::sysconf(_SC_PAGESIZE)));
}

void refuse_too_many(size_t events) {
  if (events > kMostEvents)
    sys::refuse("those are {} events, and a channel takes {}; narrow the wildcards", events, kMostEvents);
}

std::string context_named(const std::string& word) {
  std::string name = sys::lower(word);
  std::erase_if(name, [](char c) { return c == '-' || c == '_'; });
  if (name == "comm" || name == "name" || name == "processname") name = "procname";
  if (!sys::has(kContexts, name))
    sys::refuse("{} is not a context; use pid, tid, procname or step", sys::quote(word));
  return name;
}

}  // namespace

std::vector<std::string> select_for_channel(const std::vector<std::string>& words) {
  auto events = select_events(words, backend::offered_events());
  refuse_too_many(events.size());
  return events;
}

Session::Session(const SessionOptions& options)
    : directory_{options.directory}, recorder_{backend::open(options)} {
  status_.path = directory_ + "/" + kTraceName;
}

Channel Session::channel_named(const std::optional<std::string>& name) const {
  const std::string wanted = name.value_or(kDefaultChannel);
  const auto found = std::ranges::find(status_.channels, wanted, &Channel::name);
  if (found != status_.channels.end()) return *found;
  if (wanted != kDefaultChannel && wanted != kFlightChannel)
    sys::refuse("there is no channel {}; make it with `jobhook trace channel`", sys::quote(wanted));
  return {.name = wanted,
          .buffer = buffer_size(std::nullopt),
          .overwrite = wanted == kFlightChannel,
          .contexts = {kContexts.begin(), kContexts.end()}};
}

void Session::store(const Channel& channel) {
  const auto earlier = std::ranges::find(status_.channels, channel.name, &Channel::name);
  const bool is_new = earlier == status_.channels.end();
  if (is_new && status_.channels.size() == kMostChannels)
    sys::refuse("a job can have {} channels; use one that it has", kMostChannels);
  if (recorder_) recorder_->apply(channel);
  (is_new ? status_.channels.emplace_back() : *earlier) = channel;
}

void Session::join(const ModuleRequest& request) {
  // One part's failure must not cost the others.
  std::exception_ptr failure;
  const auto attempt = [&](const auto& work) {
    try {
      work();
    } catch (const sys::Error&) {
      failure = std::current_exception();
    }
  };
  for (const Scope& scope : request.scopes) attempt([&] { recorder_->follow(scope); });
  const auto enable_new = [&](const char* channel, std::vector<std::string> words) {
    std::erase_if(words,
                  [&](const std::string& word) { return !tasks_words_.emplace(channel, word).second; });
    if (!words.empty()) attempt([&] { enable({.channel = channel, .words = words}); });
  };
  enable_new(kDefaultChannel, request.words);
  enable_new(kFlightChannel, request.flight_words);
  if (!tasks_words_.empty() && !status_.active && !was_stopped_) set_active(true);
  if (failure) std::rethrow_exception(failure);
}

void Session::make_channel(const ModuleRequest& request) {
  const std::string& name = request.channel.value();
  // It starts the names of files.
  if (name != sys::label(name) || name.size() > kLongestChannelName || name.starts_with('.')) {
    sys::refuse("{} can't be a channel's name; use up to {} letters, digits and underscores",
                sys::quote(name), kLongestChannelName);
  }
  if (std::ranges::count(status_.channels, name, &Channel::name) > 0)
    sys::refuse("the channel {} exists, and can't be changed; choose another name", sys::quote(name));
  store({.name = name, .buffer = buffer_size(request.buffer), .overwrite = request.overwrite});
}

void Session::enable(const ModuleRequest& request) {
  Channel channel = channel_named(request.channel);
  if (request.words.empty()) channel.enabled = true;
  for (const std::string& event : select_for_channel(request.words)) {
    if (!sys::has(channel.events, event)) channel.events.push_back(event);
  }
  refuse_too_many(channel.events.size());
  std::ranges::sort(channel.events);
  store(channel);
}

void Session::disable(const ModuleRequest& request) {
  Channel channel = channel_named(request.channel);
  if (request.words.empty()) channel.enabled = false;
  const auto events =
      select_events(request.words, channel.events, "the events of channel " + sys::quote(channel.name));
  std::erase_if(channel.events, [&](const std::string& event) { return sys::has(events, event); });
  store(channel);
}

void Session::add_contexts(const ModuleRequest& request) {
  std::vector<std::string> asked = request.words;
  std::ranges::transform(asked, asked.begin(), context_named);
  const bool is_for_all = !request.channel && !status_.channels.empty();
  for (Channel& channel : is_for_all ? status_.channels : std::vector{channel_named(request.channel)}) {
    const std::vector<std::string> earlier = std::exchange(channel.contexts, {});
    for (const char* context : kContexts) {
      if (sys::has(asked, context) || sys::has(earlier, context)) channel.contexts.emplace_back(context);
    }
    store(channel);
  }
}

void Session::set_active(bool is_active) {
  recorder_->set_active(is_active);
  status_.active = is_active;
  was_stopped_ = !is_active;
  if (!is_active) recorder_->flush();
}

void Session::take_snapshot(const std::optional<std::string>& reason) {
  if (std::ranges::none_of(status_.channels, &Channel::overwrite)) {
    if (reason) return;
    sys::refuse("no channel overwrites, so there is nothing to save; make one with `--mode overwrite`");
  }
  if (reason) {
    // One shortage can kill many processes at once, and a job can go on having them for days.
    std::vector<sys::Instant>& earlier = unasked_snapshots_[*reason];
    if (earlier.size() == kMostUnaskedSnapshots || (!earlier.empty() && sys::now() < earlier.back() + 100ms))
      return;
    earlier.push_back(sys::now());
  } else if (status_.snapshots.size() >= kMostSnapshots) {
    sys::refuse("a run can have {} snapshots; use a discard channel to keep everything", kMostSnapshots);
  }
  const std::string name = fmt::format("snapshot-{}", status_.snapshots.size() + 1);
  const std::string time = sys::format_time(sys::wall_time());
  status_.snapshots.push_back(
      {recorder_->snapshot(name), directory_ + "/" + name, reason.value_or("request"), time});
}

void Session::handle(const ModuleRequest& request) {
  switch (request.operation) {
    case Operation::kJoin:
      return join(request);
    case Operation::kMakeChannel:
      return make_channel(request);
    case Operation::kEnable:
      return enable(request);
    case Operation::kDisable:
      return disable(request);
    case Operation::kAddContexts:
      return add_contexts(request);
    case Operation::kStart:
      return set_active(true);
    case Operation::kStop:
      return set_active(false);
    case Operation::kDrain:
      return recorder_->drain();
    case Operation::kTick:
      return recorder_->tick();
    case Operation::kFlush:
      return recorder_->flush();
    case Operation::kCount:
      return recorder_->count();
    case Operation::kSnapshot:
      return take_snapshot(request.reason);
    case Operation::kClose:
      status_.active = false;
      return recorder_->close();
    default:
      return;
  }
}

Status Session::status() const {
  Status status = status_;
  static_cast<Counts&>(status) = recorder_->counts();
  return status;
}

}  // namespace jobhook::trace
