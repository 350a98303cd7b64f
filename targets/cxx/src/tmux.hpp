#pragma once

#include <string>
#include <vector>

namespace tmux {

// How to reach a tmux server. The default is the user's own.
struct Server {
  std::string program = "tmux";
  std::string socket;

  // Sends one command, and returns what it printed. Throws if it fails.
  std::string run(const std::vector<std::string>& command) const;
};

}  // namespace tmux
