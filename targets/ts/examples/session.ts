// Create a session with two windows, and list them.

import { withServer } from "../src/arena.js";

await withServer((server) => {
  server.run("new-session", "-d", "-s", "work", "-n", "editor");
  server.run("new-window", "-t", "work:", "-n", "logs");
  console.log(server.run("list-windows", "-t", "work", "-F", "#{window_name}"));
});
