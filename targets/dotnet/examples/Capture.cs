/// <summary>Type a command into a pane, and read what it printed.</summary>
static class Capture
{
    public static void Run(Server server)
    {
        // region: example
        var line = """echo "answer: $((6 * 7))"; tmux wait-for -S done""";
        server.Run("new-session", "-d", "-s", "sums");
        server.Run("send-keys", "-t", "sums", line, "Enter");
        server.Run("wait-for", "done");
        Console.WriteLine(server.Run("capture-pane", "-p", "-t", "sums"));
        // endregion
    }
}
