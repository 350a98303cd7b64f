package tmuxdocs;

/** The adapter: it hands an example the lent server, and prints the evidence. */
public final class Arena {
  public interface Example {
    void run(Server server) throws Exception;
  }

  private Arena() {}

  /** Outside the arena the example gets the user's own server. */
  public static void withServer(Example example) throws Exception {
    if (variable("LIBTMUX_ARENA_DESCRIPTOR").isEmpty()) {
      example.run(new Server());
      return;
    }
    String artifact = required("LIBTMUX_ARENA_ARTIFACT");
    String socket = required("LIBTMUX_SOCKET_PATH");
    var server = new Server(required("LIBTMUX_TMUX_BIN"), socket);
    // Ask first: on a dead socket, the example's new-session would start a server.
    String challenge = server.run("show-options", "-gv", "@libtmux_arena_challenge");
    long pid = Long.parseLong(server.run("display-message", "-p", "#{pid}"));
    example.run(server);
    System.out.printf(
        "LIBTMUX_ARENA_EVIDENCE={\"schema\":1,\"artifact\":%s,\"server_pid\":%s,"
            + "\"socket_path\":%s,\"challenge\":%s}%n",
        json(artifact), pid, json(socket), json(challenge));
  }

  private static String variable(String name) {
    return System.getenv().getOrDefault(name, "");
  }

  private static String required(String name) {
    if (variable(name).isEmpty()) {
      throw new IllegalStateException("the arena is active, but " + name + " is empty");
    }
    return variable(name);
  }

  private static String json(String text) {
    var quoted = new StringBuilder("\"");
    for (char c : text.toCharArray()) {
      boolean plain = c >= ' ' && c <= '~' && c != '"' && c != '\\';
      quoted.append(plain ? String.valueOf(c) : String.format("\\u%04x", (int) c));
    }
    return quoted.append('"').toString();
  }
}
