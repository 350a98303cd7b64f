package tmuxdocs;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.lang.ProcessBuilder.Redirect;
import java.util.ArrayList;
import java.util.List;

/** How to reach a tmux server. */
public final class Server {
  private final List<String> client;

  /** The user's own server. */
  public Server() {
    client = List.of("tmux");
  }

  public Server(String program, String socket) {
    client = List.of(program, "-S", socket);
  }

  /** Sends one command, and returns what it printed. */
  public String run(String... command) throws IOException, InterruptedException {
    var argv = new ArrayList<>(client);
    argv.addAll(List.of(command));
    Process tmux = new ProcessBuilder(argv).redirectError(Redirect.INHERIT).start();
    var output = new String(tmux.getInputStream().readAllBytes(), UTF_8);
    if (tmux.waitFor() != 0) {
      throw new IOException(String.join(" ", argv) + ": exit status " + tmux.exitValue());
    }
    return output.stripTrailing();
  }
}
