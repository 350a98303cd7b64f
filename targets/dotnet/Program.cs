var examples = new Dictionary<string, Action<Server>>
{
    ["dotnet-capture"] = Capture.Run,
    ["dotnet-session"] = Session.Run,
};

if (args is not ["--arena", var id] || !examples.TryGetValue(id, out var example))
{
    Console.Error.WriteLine($"usage: Examples --arena {string.Join('|', examples.Keys)}");
    return 2;
}

try
{
    Arena.WithServer(id, example);
    return 0;
}
catch (Exception error)
{
    Console.Error.WriteLine(error);
    return 1;
}
