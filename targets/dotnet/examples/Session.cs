/// <summary>Create a session with two windows, and list them.</summary>
static class Session
{
    public static void Run(Server server)
    {
        server.Run("new-session", "-d", "-s", "work", "-n", "editor");
        server.Run("new-window", "-t", "work:", "-n", "logs");
        Console.WriteLine(server.Run("list-windows", "-t", "work", "-F", "#{window_name}"));
    }
}
