#include <thread>

#include "lib/record/writer.h"
#include "lib/sys/text.h"
#include "tests/unit/property.h"

namespace jobhook::record {
namespace {

class RecordWriter : public testing::Test {
 protected:
  test::Scratch records;
  Location location{.records = records.path(), .uid = ::geteuid(), .folder = "job", .file = "run.jsonl"};
  std::string file = user_folder(location.uid) + "/job/run.jsonl";
};

TEST_F(RecordWriter, StartsANewLineAfterOneThatWasCutShort) {
  append(location, {});
  records.write(file, "[1,");
  append(location, {Json(2)});
  EXPECT_EQ(records.read(file), "[1,\n2\n");
}

TEST_F(RecordWriter, DoesNotTakeAWriteInProgressForOneCutShort) {
  constexpr int kLines = 200;
  const auto write_lines = [&] {
    for (int i = 0; i < kLines; ++i) append(location, {Json(std::string(1000 + 17 * i, 'x'))});
  };
  append(location, {});
  std::thread other{write_lines};
  write_lines();
  other.join();
  EXPECT_EQ(std::ranges::count(records.read(file), '\n'), 2 * kLines);
}

}  // namespace
}  // namespace jobhook::record
