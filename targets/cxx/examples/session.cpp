// Create a session with two windows, and list them.
#include <iostream>

#include "arena.hpp"

int main() {
  return arena::with_server([](const tmux::Server& server) {
    server.run({"new-session", "-d", "-s", "work", "-n", "editor"});
    server.run({"new-window", "-t", "work:", "-n", "logs"});
    std::cout << server.run({"list-windows", "-t", "work", "-F", "#{window_name}"}) << '\n';
  });
}
