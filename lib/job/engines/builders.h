#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace jobhook::job {

// buildx keeps its builders, and which is chosen, under the engine's address. A command that is given another
// address would lose the choice, and leave builders that lead nowhere. So it gets a copy with that address.
class BuilderCopy {
 public:
  // Fills the folder, and names it in this process's environment. Call it before DOCKER_HOST is changed.
  BuilderCopy(std::filesystem::path folder, std::string jobs_address);
  // Copies what the command has changed, with the engine's own address.
  void give_back() const;

 private:
  std::filesystem::path original_;
  std::filesystem::path copy_;
  std::string engines_address_;
  std::string jobs_address_;
  std::map<std::string, std::string> given_;
};

}  // namespace jobhook::job
