"""C# blocks, against a library that MSBuild builds."""

import pytest

from tests.languages.pages import Case, check_page, configure
from tests.project import REPOSITORY
from tests.toolchains import need, need_isolation

pytestmark = pytest.mark.slow
PROJECT = """<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup>
<TargetFramework>net$(BundledNETCoreAppTargetFrameworkVersion)</TargetFramework>
</PropertyGroup></Project>"""
PROGRAM = "class Program {\n  static void Main() {\n    %s\n  }\n}"


def test_blocks_are_checked_against_the_library_and_run(site):
    need("dotnet")
    need_isolation()
    configure(site, 'preamble.csharp = "Square lent; var small = new Square(2);"')
    site.write("nuget.config", (REPOSITORY / "targets/dotnet/nuget.config").read_bytes())
    site.write("Shapes.slnx", "<Solution/>")
    site.write("src/Shapes/Shapes.csproj", PROJECT)
    site.write("src/Shapes/Square.cs", "namespace Shapes;\npublic record Square(int Width) {\n")
    site.append("src/Shapes/Square.cs", "  public int Area() => Width * Width;\n}\n")
    sound = Case("matched", "var square = new Square(3);\nConsole.WriteLine(square.Area());", output="9")
    cases = [
        sound,
        Case("failed", "Console.WriteLine(small.Area());", "output differs", output="8"),
        Case("failed", "int a = 1;\nsmall.Volume();", "a definition for 'Volume'", line=2),
        Case("failed", 'new Square("wide");', "cannot convert from 'string' to 'int'"),
        Case("failed", "small.Area(2);", "takes 1 arguments"),
        Case("failed", "using Shapes.Round;", "'Round' does not exist in the namespace"),
        Case("failed", "int a = ;", "Invalid expression term"),
        Case("failed", 'await Task.Yield();\nthrow new IOException("no");', "IOException: no", line=2),
        Case("failed", "return 3;", "exited with status 3"),
        Case(
            "matched",
            'var small = "a";\nConsole.WriteLine(new Pair(small));\nrecord Pair(string A);',
            output="Pair { A = a }",
        ),
        Case("compiled", "square.Area();", "earlier block"),
        Case("compiled", "lent.Area();", "unassigned local variable 'lent'"),
        Case("compiled", "public int Twice(Square s) => 2 * s.Area();", "only declares"),
        Case("unchecked", "Draw(mine);", "it uses Draw, mine"),
        Case("unchecked", "using Other;\nnew Thing();", "it imports Other"),
        Case("parsed", "public int Width { get; }", "fragment"),
        Case("matched", PROGRAM % "Console.WriteLine(1);", output="1"),
        Case("failed", PROGRAM % "new Square(1);", "'Square' could not be found", line=3),
    ]
    check_page(site, "csharp", cases)
    # The second run reads no source of the library, which is built already.
    check_page(site, "csharp", [sound])
    site.replace("src/Shapes/Square.cs", "Area", "Size")
    check_page(site, "csharp", [sound._replace(status="failed", reason="a definition for 'Area'")])


def test_the_library_is_built_again_when_an_embedded_resource_has_changed(site):
    need("dotnet")
    need_isolation()
    configure(site)
    site.write("nuget.config", (REPOSITORY / "targets/dotnet/nuget.config").read_bytes())
    site.write("Shapes.slnx", "<Solution/>")
    item = '<ItemGroup><EmbeddedResource Include="name.txt" LogicalName="name"/></ItemGroup></Project>'
    site.write("src/Shapes/Shapes.csproj", PROJECT.replace("</Project>", item))
    site.write("src/Shapes/Square.cs", "namespace Shapes;\npublic record Square;\n")
    site.write("src/Shapes/name.txt", "four")
    code = 'Console.WriteLine(typeof(Square).Assembly.GetManifestResourceStream("name").Length);'
    check_page(site, "csharp", [Case("matched", code, output="4")])
    site.write("src/Shapes/name.txt", "seven")
    check_page(site, "csharp", [Case("failed", code, "output differs", output="4")])
