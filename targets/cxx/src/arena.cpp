#include "arena.hpp"

#include <cstdlib>
#include <iomanip>
#include <iostream>
#include <stdexcept>

namespace arena {
namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

std::string required(const char* name) {
  auto value = variable(name);
  if (value.empty()) {
    throw std::runtime_error(std::string("the arena is active, but ") + name + " is empty");
  }
  return value;
}

void lend(Example example) {
  const auto artifact = required("LIBTMUX_ARENA_ARTIFACT");
  const tmux::Server server{required("LIBTMUX_TMUX_BIN"), required("LIBTMUX_SOCKET_PATH")};
  // Ask first: on a dead socket, the example's new-session would start a server.
  const auto challenge = server.run({"show-options", "-gv", "@libtmux_arena_challenge"});
  const auto pid = std::stol(server.run({"display-message", "-p", "#{pid}"}));
  example(server);
  std::cout << R"(LIBTMUX_ARENA_EVIDENCE={"schema":1,"artifact":)" << std::quoted(artifact)
            << R"(,"server_pid":)" << pid << R"(,"socket_path":)" << std::quoted(server.socket)
            << R"(,"challenge":)" << std::quoted(challenge) << "}\n";
}

}  // namespace

int with_server(Example example) {
  try {
    if (variable("LIBTMUX_ARENA_DESCRIPTOR").empty()) {
      example(tmux::Server{});
    } else {
      lend(example);
    }
    return EXIT_SUCCESS;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return EXIT_FAILURE;
  }
}

}  // namespace arena
