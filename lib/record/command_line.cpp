#include "lib/record/command_line.h"

#include "lib/sys/text.h"

namespace jobhook::record {

std::vector<std::string> abridged(const std::vector<std::string>& arguments, size_t longest) {
  std::vector<std::string> head;
  std::vector<std::string> tail;
  for (size_t size = 0; head.size() + tail.size() < arguments.size();) {
    const bool is_at_head = head.size() <= tail.size();
    const std::string& whole = arguments[is_at_head ? head.size() : arguments.size() - 1 - tail.size()];
    std::string word = sys::valid_utf8(whole.substr(0, kLongestArgument));
    if (whole.size() > kLongestArgument) word += kGap;
    size += word.size() + 3;
    if (size > longest) {
      head.emplace_back(kGap);
      break;
    }
    (is_at_head ? head : tail).push_back(std::move(word));
  }
  head.insert(head.end(), tail.rbegin(), tail.rend());
  return head;
}

}  // namespace jobhook::record
