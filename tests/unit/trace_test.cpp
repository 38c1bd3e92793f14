#include "lib/config/request.h"
#include "lib/trace/builtin/bytes.h"
#include "lib/trace/builtin/event_format.h"
#include "lib/trace/selection.h"
#include "tests/unit/property.h"

namespace jobhook::trace {
namespace {

using namespace test;

std::vector<std::string> selected_by(std::string_view value) {
  return select_events(
      config::parse_trace_words(value, "trace"),
      {"oom:mark_victim", "sched:sched_switch", "sched:sched_wakeup", "signal:signal_deliver"});
}

TEST(TraceWords, ASetHasThoseOfItsEventsThatTheKernelHas) {
  EXPECT_THAT(selected_by("process"), ElementsAre("signal:signal_deliver"));
  EXPECT_THAT(refusal([] { return selected_by("syscalls"); }), HasSubstr("is none of the events"));
}

TEST(TraceWords, CaseSeparatorsAndRepeatsMakeNoDifference) {
  for (const char* value : {"sched", "SCHED:*", "sched_w*,\r\n sched:sched_switch", "sched, sched_?witch"})
    EXPECT_THAT(selected_by(value), ElementsAre("sched:sched_switch", "sched:sched_wakeup")) << value;
}

TEST(TraceWords, AnUnknownWordGetsTheNearestOfItsKind) {
  EXPECT_THAT(refusal([] { return selected_by("memroy"); }), HasSubstr("\"memory\"?"));
  EXPECT_THAT(refusal([] { return selected_by("oom"); }), HasSubstr("\"oom:*\"?"));
  EXPECT_THAT(refusal([] { return selected_by("oom:victim"); }), HasSubstr("\"oom:mark_victim\"?"));
}

TEST(TraceWords, AnyValueSelectsOfferedEventsOrIsRefusedInPrintableWords) {
  Inputs inputs;
  for (int i = 0; i < 2000; ++i) {
    const std::string value =
        inputs.damaged(inputs.mix({"sched", ":", "*", "[", "]", "\\", " ", ",", "_switch"}, 6));
    const std::string message = refusal([&] {
      EXPECT_THAT(selected_by(value), testing::IsSubsetOf(selected_by("*")));
      return 0;
    });
    EXPECT_THAT(message, Not(testing::ContainsRegex("[[:cntrl:]]")));
  }
}

EventFormat format_with(const std::string& fields) {
  return {
      "test:event",
      "name: event\nID: 7\nformat:\n\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\n" +
          fields + "\nprint fmt: \"%s\", __no_such_helper(REC->x)\n"};
}

std::string encoded(const EventFormat& format, std::string_view record) {
  std::string out;
  format.encode(record, out);
  return out;
}

TEST(EventFormats, ANameIsTextWhetherItIsInlineOrLocated) {
  using namespace std::string_literals;
  const auto inline_name = format_with("\tfield:char comm[8];\toffset:4;\tsize:8;\tsigned:1;\n");
  const auto located = format_with("\tfield:__data_loc char[] comm;\toffset:4;\tsize:4;\tsigned:0;\n");
  const auto relative = format_with("\tfield:__rel_loc char[] comm;\toffset:4;\tsize:4;\tsigned:0;\n");
  const auto record_with = [](uint32_t location) {
    std::string record = "....";
    append_value(record, location);
    return record + "sh\0"s;
  };
  EXPECT_EQ(encoded(inline_name, "....sh\0junk!"s), "sh\0"s);
  EXPECT_EQ(encoded(located, record_with(3 << 16 | 8)), "sh\0"s);
  EXPECT_EQ(encoded(relative, record_with(3 << 16)), "sh\0"s);
  for (const auto& format : {inline_name, located, relative})
    EXPECT_EQ(format.declaration(), "string _comm; ");
  EXPECT_EQ(located.id(), 7);
}

TEST(EventFormats, AnAddressInBytesIsNotCutAtItsFirstZero) {
  const auto format = format_with("\tfield:__u8 saddr[4];\toffset:4;\tsize:4;\tsigned:0;\n");
  const std::string address{127, 0, 0, 1};
  EXPECT_EQ(encoded(format, "...." + address), address);
  EXPECT_THAT(format.declaration(), HasSubstr("_saddr[4];"));
}

TEST(EventFormats, AnyRecordIsEncodedAsItsDeclarationSays) {
  const auto format = format_with(
      "\tfield:int pid;\toffset:4;\tsize:4;\tsigned:1;\n"
      "\tfield:__data_loc u32[] ids;\toffset:8;\tsize:4;\tsigned:0;\n"
      "\tfield:__data_loc char[] name;\toffset:12;\tsize:4;\tsigned:0;\n");
  Inputs inputs;
  for (int i = 0; i < 2000; ++i) {
    std::string record = inputs.bytes(64);
    for (char& byte : record) byte = inputs.below(2) == 0 ? '\0' : static_cast<char>(byte % 40);
    const std::string out = encoded(format, record);
    const size_t name_at = 8 + size_t{value_at<uint32_t>(out, 4)} * 4;
    ASSERT_EQ(out.find('\0', name_at), out.size() - 1);
  }
}

}  // namespace
}  // namespace jobhook::trace
