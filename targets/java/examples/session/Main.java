import tmuxdocs.Arena;
import tmuxdocs.Server;

/** Create a session with two windows, and list them. */
public class Main {
  public static void main(String[] args) throws Exception {
    Arena.withServer(Main::run);
  }

  static void run(Server server) throws Exception {
    server.run("new-session", "-d", "-s", "work", "-n", "editor");
    server.run("new-window", "-t", "work:", "-n", "logs");
    System.out.println(server.run("list-windows", "-t", "work", "-F", "#{window_name}"));
  }
}
