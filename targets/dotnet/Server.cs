using System.Diagnostics;

/// <summary>How to reach a tmux server. The default is the user's own.</summary>
public sealed class Server(string program = "tmux", string? socket = null)
{
    /// <summary>Sends one command, and returns what it printed.</summary>
    public string Run(params string[] command)
    {
        string[] arguments = socket is null ? command : ["-S", socket, .. command];
        var start = new ProcessStartInfo(program, arguments) { RedirectStandardOutput = true };
        using var tmux = Process.Start(start)!;
        var output = tmux.StandardOutput.ReadToEnd();
        tmux.WaitForExit();
        return tmux.ExitCode == 0
            ? output.TrimEnd()
            : throw new IOException($"tmux {string.Join(' ', command)}: exit status {tmux.ExitCode}");
    }
}
