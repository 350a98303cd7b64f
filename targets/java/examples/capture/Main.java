import tmuxdocs.Arena;
import tmuxdocs.Server;

/** Type a command into a pane, and read what it printed. */
public class Main {
  public static void main(String[] args) throws Exception {
    Arena.withServer(Main::run);
  }

  static void run(Server server) throws Exception {
    // region: example
    var line = "echo \"answer: $((6 * 7))\"; tmux wait-for -S done";
    server.run("new-session", "-d", "-s", "sums");
    server.run("send-keys", "-t", "sums", line, "Enter");
    server.run("wait-for", "done");
    System.out.println(server.run("capture-pane", "-p", "-t", "sums"));
    // endregion
  }
}
