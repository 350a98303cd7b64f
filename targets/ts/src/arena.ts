// The adapter: it hands an example the lent server, and prints the evidence.

import { Server } from "./tmux.js";

/** Outside the arena the example gets the user's own server. */
export async function withServer(example: (server: Server) => void | Promise<void>): Promise<void> {
  if (!process.env.LIBTMUX_ARENA_DESCRIPTOR) {
    return example(new Server());
  }
  const socket = required("LIBTMUX_SOCKET_PATH");
  const server = new Server(required("LIBTMUX_TMUX_BIN"), socket);
  // Ask first: on a dead socket, the example's new-session would start a server.
  const evidence = {
    schema: 1,
    artifact: required("LIBTMUX_ARENA_ARTIFACT"),
    challenge: server.run("show-options", "-gv", "@libtmux_arena_challenge"),
    server_pid: Number(server.run("display-message", "-p", "#{pid}")),
    socket_path: socket,
  };
  await example(server);
  console.log(`LIBTMUX_ARENA_EVIDENCE=${JSON.stringify(evidence)}`);
}

function required(variable: string): string {
  const value = process.env[variable];
  if (!value) {
    throw new Error(`the arena is active, but ${variable} is empty`);
  }
  return value;
}
