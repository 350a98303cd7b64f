// The adapter: it hands an example the lent server, and prints the evidence.
#pragma once

#include "tmux.hpp"

namespace arena {

using Example = void (*)(const tmux::Server&);

// Returns the exit status. Outside the arena the example gets the user's own server.
int with_server(Example example);

}  // namespace arena
