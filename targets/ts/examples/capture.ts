// Type a command into a pane, and read what it printed.

import { withServer } from "../src/arena.js";

await withServer((server) => {
  // region: example
  const line = 'echo "answer: $((6 * 7))"; tmux wait-for -S done';
  server.run("new-session", "-d", "-s", "sums");
  server.run("send-keys", "-t", "sums", line, "Enter");
  server.run("wait-for", "done");
  console.log(server.run("capture-pane", "-p", "-t", "sums"));
  // endregion
});
