// Type a command into a pane, and read what it printed.
#include <iostream>

#include "arena.hpp"

int main() {
  return arena::with_server([](const tmux::Server& server) {
    // region: example
    const auto line = R"sh(echo "answer: $((6 * 7))"; tmux wait-for -S done)sh";
    server.run({"new-session", "-d", "-s", "sums"});
    server.run({"send-keys", "-t", "sums", line, "Enter"});
    server.run({"wait-for", "done"});
    std::cout << server.run({"capture-pane", "-p", "-t", "sums"}) << '\n';
    // endregion
  });
}
