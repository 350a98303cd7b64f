using System.Text.Json.Nodes;

/// <summary>The adapter: it hands an example the lent server, and prints the evidence.</summary>
static class Arena
{
    /// <summary>Outside the arena the example gets the user's own server.</summary>
    public static void WithServer(string id, Action<Server> example)
    {
        if (string.IsNullOrEmpty(Environment.GetEnvironmentVariable("LIBTMUX_ARENA_DESCRIPTOR")))
        {
            example(new Server());
            return;
        }
        var socket = Required("LIBTMUX_SOCKET_PATH");
        var server = new Server(Required("LIBTMUX_TMUX_BIN"), socket);
        // Ask first: on a dead socket, the example's new-session would start a server.
        var evidence = new JsonObject
        {
            ["schema"] = 1,
            // The example that really ran, so that the arena rejects a wrong id.
            ["artifact"] = id,
            ["challenge"] = server.Run("show-options", "-gv", "@libtmux_arena_challenge"),
            ["server_pid"] = int.Parse(server.Run("display-message", "-p", "#{pid}")),
            ["socket_path"] = socket,
        };
        example(server);
        Console.WriteLine($"LIBTMUX_ARENA_EVIDENCE={evidence.ToJsonString()}");
    }

    static string Required(string variable) =>
        Environment.GetEnvironmentVariable(variable) is { Length: > 0 } value
            ? value
            : throw new InvalidOperationException($"the arena is active, but {variable} is empty");
}
