#include "lib/sys/names.h"

#include <gtest/gtest.h>

namespace jobhook::sys {

TEST(Names, TheHashIsFnv1a) {
  EXPECT_EQ(stable_hash(""), 0xcbf29ce484222325U);
  EXPECT_EQ(stable_hash("foobar"), 0x85944171f73967e8U);
}

}  // namespace jobhook::sys
