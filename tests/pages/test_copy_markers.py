"""The comments with which libtmux's ports mark a block as a copy of their source."""

import pytest

PORTS = {
    "go": (
        "examples/main.go",
        "func main() {\n\t// docs:start\n\tname := 1\n\n\tgreet(name)\n\t// docs:end\n}\n",
        "<!-- docs:start -->\n\n```go\nname := 1\n\ngreet(name)\n```\n\n<!-- docs:end -->\n",
    ),
    "dotnet": (
        "examples/Snippets/Start.cs",
        "void Start() {\n    #region Start\n    greet(name);\n    #endregion\n}\n",
        "<!-- snippet: Start usings: A, B.C -->\n```csharp\nusing A;\nusing B.C;\n\ngreet(name);\n```\n"
        "<!-- endsnippet -->\n",
    ),
    "ts": (
        "examples/start.ts",
        "try {\n  const name = 1;\n  check(name);\n  greet(name);\n} finally {}\n",
        "<!-- runs: examples/start.ts -->\n\n```ts\nconst name = 1;\n// A remark.\ngreet(name);\n```\n",
    ),
}


@pytest.mark.parametrize("port", PORTS)
def test_a_copy_must_match_its_source_which_need_not_run(site, port):
    source, code, page = PORTS[port]
    site.write(source, code)
    site.write("README.md", page)
    site.passes("coverage")

    site.replace(source, "greet(name)", "hail(name)")
    done = site.arena("run", "coverage")
    assert (done.returncode, "greet(name)" in done.stdout) == (1, True), done.stdout
    if port != "ts":
        site.arena("run", "--update", *(["README.md"] if port == "go" else []))
        assert (site.root / "README.md").read_text() == page.replace("greet", "hail")

    (site.root / source).unlink()
    assert site.arena("run", "coverage").returncode == 1


def test_a_page_with_a_copy_is_found_wherever_it_is(site):
    source, code, page = PORTS["go"]
    site.write(source, code.replace("greet", "hail"))
    site.write("README.md", "")
    site.write("examples/more/NOTES.md", page)
    assert "examples/more/NOTES.md:3" in site.arena("run", "coverage").stdout


def test_the_lines_of_a_runs_block_must_keep_their_order(site):
    source, code, page = PORTS["ts"]
    site.write(source, "".join(reversed(code.splitlines(keepends=True))))
    site.write("README.md", page)
    assert site.arena("run", "coverage").returncode == 1


def test_a_snippet_comment_that_includes_nothing_only_steers(site):
    site.write("README.md", "<!-- snippet: skip: it is a sketch -->\n```java\nlaunch();\n```\n\n")
    site.append("README.md", "<!-- snippet: compile-only -->\n```toml\na = 1\n```\n")
    done = site.arena("blocks")
    assert "[skip: it is a sketch]" in done.stdout
    assert "warning" not in done.stderr


@pytest.mark.parametrize(("factor", "status"), [(2, 0), (999, 1)])
def test_a_line_that_starts_with_a_star_is_a_comment_only_inside_one(site, factor, status):
    site.write("a.ts", "const total = price\n  * 2;\n")
    block = f"/**\n * A remark.\n */\nconst total = price\n  * {factor};"
    site.write("README.md", f"<!-- runs: a.ts -->\n```ts\n{block}\n```\n")
    assert site.arena("run", "coverage").returncode == status
