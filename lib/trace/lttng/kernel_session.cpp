#include "lib/trace/lttng/kernel_session.h"

#include <unistd.h>

#include "lib/sys/clock.h"
#include "lib/sys/error.h"

namespace jobhook::trace::lttng {
namespace {

constexpr std::chrono::milliseconds kLongestWrite = 10s;
// An overwrite channel gives up its oldest events a sub-buffer at a time.
constexpr uint64_t kSubBuffers = 8;

template <typename Object>
auto owned(Object* object, void (*release)(Object*)) {
  if (object == nullptr) sys::fail("liblttng-ctl cannot make a request");
  return std::unique_ptr<Object, void (*)(Object*)>{object, release};
}

int as_result(lttng_error_code code) { return code == LTTNG_OK ? 0 : -static_cast<int>(code); }

std::string create_session(const std::string& name, bool is_in_memory, const std::string& directory) {
  const auto descriptor =
      owned(is_in_memory ? lttng_session_descriptor_snapshot_create(name.c_str())
                         : lttng_session_descriptor_local_create(name.c_str(), directory.c_str()),
            lttng_session_descriptor_destroy);
  checked(as_result(lttng_create_session_ext(descriptor.get())), "create the session " + name);
  return name;
}

lttng_event_context_type context_type(const std::string& name) {
  if (name == "pid") return LTTNG_EVENT_CONTEXT_PID;
  if (name == "tid") return LTTNG_EVENT_CONTEXT_TID;
  return name == "procname" ? LTTNG_EVENT_CONTEXT_PROCNAME : LTTNG_EVENT_CONTEXT_PID_NS;
}

auto event_for(const Probe& probe) {
  auto event = owned(lttng_event_create(), lttng_event_destroy);
  event->type = probe.is_system_call ? LTTNG_EVENT_SYSCALL : LTTNG_EVENT_TRACEPOINT;
  event->loglevel = -1;  // Anything else is refused for the kernel.
  probe.name.copy(event->name, sizeof event->name - 1);
  return event;
}

}  // namespace

KernelSession::KernelSession(std::string name)
    : name_{std::move(name)}, handle_{kernel_handle(name_.c_str())} {}

// Because it delegates, a failure in its body runs the destructor.
KernelSession::KernelSession(const std::string& name, const Channel& channel, const std::string& directory)
    : KernelSession{create_session(name, channel.overwrite, directory)} {
  add_channel(channel);
}

KernelSession::~KernelSession() {
  if (handle_) lttng_destroy_session_no_wait(name_.c_str());
}

void KernelSession::add_channel(const Channel& channel) {
  channel_ = channel.name;
  const auto made = owned(lttng_channel_create(&handle_->domain), lttng_channel_destroy);
  channel_.copy(made->name, sizeof made->name - 1);
  made->attr.overwrite = channel.overwrite ? 1 : 0;
  made->attr.output = channel.overwrite ? LTTNG_EVENT_MMAP : LTTNG_EVENT_SPLICE;
  made->attr.subbuf_size = std::max<uint64_t>(channel.buffer / kSubBuffers, ::sysconf(_SC_PAGESIZE));
  made->attr.num_subbuf = std::max<uint64_t>(channel.buffer / made->attr.subbuf_size, 2);
  checked(lttng_enable_channel(handle_.get(), made.get()), "make the channel " + channel_);
  for (const std::string& name : channel.contexts) {
    lttng_event_context context{.ctx = context_type(name)};
    checked(lttng_add_context(handle_.get(), &context, nullptr, channel_.c_str()), "add the context " + name);
  }
}

void KernelSession::enable(const Probe& probe, const std::string& filter) {
  const int result =
      lttng_enable_event_with_filter(handle_.get(), event_for(probe).get(), channel_.c_str(), filter.c_str());
  if (result != -LTTNG_ERR_KERN_EVENT_EXIST) checked(result, "enable " + probe.name);
}

void KernelSession::disable(const Probe& probe) {
  checked(lttng_disable_event_ext(handle_.get(), event_for(probe).get(), channel_.c_str(), nullptr),
          "disable " + probe.name);
}

void KernelSession::start() {
  const int result = lttng_start_tracing(name_.c_str());
  if (result != -LTTNG_ERR_TRACE_ALREADY_STARTED) checked(result, "start " + name_);
}

void KernelSession::stop() {
  // The library's own wait has no end.
  const int result = lttng_stop_tracing_no_wait(name_.c_str());
  if (result != -LTTNG_ERR_TRACE_ALREADY_STOPPED) checked(result, "stop " + name_);
  const auto is_written = [&] { return checked(lttng_data_pending(name_.c_str()), "write " + name_) == 0; };
  if (!sys::wait_until(sys::now() + kLongestWrite, is_written))
    sys::fail("LTTng has not written {} in time", name_);
}

void KernelSession::rotate() {
  lttng_rotation_handle* begun = nullptr;
  checked(lttng_rotate_session(name_.c_str(), nullptr, &begun), "flush " + name_);
  const auto rotation = owned(begun, lttng_rotation_handle_destroy);
  lttng_rotation_state state = LTTNG_ROTATION_STATE_ONGOING;
  sys::wait_until(sys::now() + kLongestWrite, [&] {
    return lttng_rotation_handle_get_state(rotation.get(), &state) != LTTNG_ROTATION_STATUS_OK ||
           state != LTTNG_ROTATION_STATE_ONGOING;
  });
  if (state != LTTNG_ROTATION_STATE_COMPLETED) sys::fail("LTTng has not finished flushing {}", name_);
}

void KernelSession::save_snapshot(const std::string& directory, uint64_t most_bytes) {
  const auto output = owned(lttng_snapshot_output_create(), lttng_snapshot_output_destroy);
  const std::string operation = "save the channel " + channel_;
  checked(lttng_snapshot_output_set_name(channel_.c_str(), output.get()), operation);
  checked(lttng_snapshot_output_set_local_path(directory.c_str(), output.get()), operation);
  // To LTTng, 0 is no limit.
  checked(lttng_snapshot_output_set_size(std::max<uint64_t>(most_bytes, 1), output.get()), operation);
  const int result = lttng_snapshot_record(name_.c_str(), output.get(), 1);
  if (result == -LTTNG_ERR_MAX_SIZE_INVALID)
    sys::refuse("the `trace_size` setting leaves no room to save the channel {}", channel_);
  checked(result, operation);
}

uint64_t KernelSession::discarded_events() const {
  uint64_t total = 0;
  const std::string operation = "count the lost events of " + name_;
  const auto list = [&](lttng_channel** channels) { return lttng_list_channels(handle_.get(), channels); };
  for_each_listed<lttng_channel>(operation, list, [&](lttng_channel& channel) {
    uint64_t count = 0;
    checked(lttng_channel_get_discarded_event_count(&channel, &count), operation);
    total += count;
  });
  return total;
}

void KernelSession::destroy() {
  lttng_destruction_handle* begun = nullptr;
  checked(as_result(lttng_destroy_session_ext(name_.c_str(), &begun)), "destroy " + name_);
  handle_.reset();
  // Until then it may still be moving its last files.
  const auto destruction = owned(begun, lttng_destruction_handle_destroy);
  if (lttng_destruction_handle_wait_for_completion(destruction.get(), kLongestWrite.count()) !=
      LTTNG_DESTRUCTION_HANDLE_STATUS_COMPLETED) {
    sys::fail("LTTng has not finished destroying {}", name_);
  }
}

}  // namespace jobhook::trace::lttng
