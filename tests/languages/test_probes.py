"""Java's and C#'s line probes, and the targets that `init` proposes for Java, C#, C and C++."""

import pytest

from tests.adopt.sites import lends, quoting, succeeds
from tests.languages.test_csharp import PROJECT
from tests.observe.conftest import Bench
from tests.project import REPOSITORY
from tests.toolchains import need

pytestmark = pytest.mark.slow
JAVA = """
    package app;

    public class Main {
      static class NeverLoaded {
        void run() {
          System.out.println("no"); // MISSED
        }
      }

      static void fail() {
        throw new IllegalStateException(); // RAN
      }

      public static void main(String[] args) {
        int declared;
        Runnable later = () -> { // RAN
          System.out.println("no"); // MISSED
        };
        var text = new StringBuilder(args.length > 0 ? "a" : "b"); // RAN
        try {
          fail(); // RAN
          text.append("after the exception"); // MISSED
        } catch (IllegalStateException error) {
          text.append("caught"); // RAN
        }
        if (args.length > 0) // RAN
          return; // MISSED
        Runtime.getRuntime().halt(0); // RAN
        later.run(); // MISSED
      }
    }
"""
CSHARP = """
    using System;

    if (args.Length > 0) // RAN
        Console.WriteLine("no"); // MISSED
    else if (args.Length == 0) // RAN
        foreach (var n in new[] { 1 }) Console.WriteLine(n); // RAN
    Action later = () => { // RAN
        Console.WriteLine("no"); // MISSED
    };
    try {
        Fail(); // RAN
        later(); // MISSED
    } catch (InvalidOperationException) {
        Environment.Exit(Zero()); // RAN
    }
    later(); // MISSED

    static void Fail() {
        throw new InvalidOperationException(); // RAN
    }
    static int Zero()
        => 0; // UNKNOWN
"""
NUGET = (REPOSITORY / "targets/dotnet/nuget.config").read_text()


@pytest.fixture
def bench(tmp_path):
    (tmp_path / "pro ject").mkdir()
    return Bench(tmp_path.resolve() / "pro ject")


def test_java_lines(bench):
    need("javac", "java")
    bench.write("app/Main.java", JAVA)
    bench.check(
        "app/Main.java", "java -cp .arena/build app.Main", build="javac -d .arena/build app/Main.java"
    )
    assert not bench.last.stderr


def test_csharp_lines(bench):
    need("dotnet")
    bench.write("nuget.config", NUGET)
    bench.write("A.csproj", executable(PROJECT))
    bench.write("Program.cs", CSHARP)
    build = "dotnet build --disable-build-servers --artifacts-path .arena/build -o .arena/build/out"
    bench.check("Program.cs", "dotnet .arena/build/out/A.dll", build=build)


def executable(project):
    return project.replace("<TargetF", "<OutputType>Exe</OutputType><UseAppHost>false</UseAppHost><TargetF")


# The tools, the artifact, the example and its text, and the other files.
PROJECTS = {
    "java": (
        "javac",
        "java-Show",
        "examples/demo/Show.java",
        "package demo;\npublic class Show {\n"
        "  static void unused() {\n    // region: unused\n    lib.Shapes.area();\n    // endregion\n  }\n"
        "  public static void main(String[] a) {\n    lib.Shapes.area();\n  }\n}\n",
        {"src/main/java/lib/Shapes.java": "package lib; public interface Shapes { static void area() {} }"},
    ),
    "csharp": (
        "dotnet",
        "dotnet-Program",
        "examples/Program.cs",
        "System.Console.Write(1);\nif (args.Length > 0) {\n// region: unused\nreturn;\n// endregion\n}\n",
        {"examples/Show.csproj": executable(PROJECT), "nuget.config": NUGET},
    ),
    "cmake": (
        "cmake",
        "cxx-show",
        "examples/show.cpp",
        "int main(int count, char**) {\n  if (count > 1) {\n"
        "// region: unused\n    return 1;\n// endregion\n}\n}\n",
        {
            "CMakeLists.txt": "cmake_minimum_required(VERSION 3.16)\n"
            "project(a CXX)\nadd_executable(s examples/show.cpp)"
        },
    ),
    "c": (
        "cc",
        "c-show",
        "examples/show.c",
        '#include "a.h"\nint main(void) {\n  if (zero()) {\n'
        "// region: unused\n    return 1;\n// endregion\n}\n}\n",
        {"include/a.h": "int zero(void);\n", "src/a.c": "int zero(void) { return 0; }\n"},
    ),
}


@pytest.mark.parametrize(("tool", "name", "example", "text", "others"), PROJECTS.values(), ids=PROJECTS)
def test_a_proposed_target_passes_and_a_region_that_never_runs_fails(site, tool, name, example, text, others):
    need(tool)
    for path, content in {example: text, **others}.items():
        site.write(path, content.encode())
    site.write("README.md", quoting(example))
    succeeds(site, "init")
    site.passes("--require")
    assert lends(site) == {name: "passed"}
    site.append("README.md", f'```text file="{example}" region="unused"\n```\n')
    assert site.arena("run").returncode == 1
    assert {finding["code"] for finding in site.report["findings"]} == {"never-ran"}
