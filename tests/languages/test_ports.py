"""One page of the site is checked against several worktrees, each for its own language."""

import json
import os
import shutil

import pytest

from tests.adopt.sites import lends, loaded, succeeds, written
from tests.toolchains import need, need_isolation

PAGE = """\
```js
import { answer } from "port";
answer; // 42
```

```console
$ echo hello
hello
```
"""


@pytest.fixture(autouse=True)
def _tools():
    need("node")
    need_isolation()


@pytest.fixture
def ports(site):
    site.write("docs/guide.md", PAGE)
    site.write("docs/prose.md", "Nothing.\n")
    site.write("targets/site.toml", 'pages = ["docs/*.md"]\n')
    site.write("targets/js/package.json", '{"name": "port", "type": "module", "main": "index.js"}')
    site.write("targets/js/index.js", "export const answer = 42\n")
    site.write("targets/js/BUILD.toml", '[[page]]\neach = "//docs/**/*.md"\nonly = ["javascript"]\n')
    site.write("targets/sh/BUILD.toml", '[[page]]\neach = "//docs/**/*.md"\nonly = ["shell"]\n')
    site.write("targets/sh/README", "A port.\n")
    return site


def test_each_port_checks_its_own_blocks_and_reruns_only_for_them(ports):
    ports.passes()
    assert lends(ports) == {"js-docs-guide": "passed", "sh-docs-guide": "passed"}
    assert [block["status"] for block in ports.report["blocks"]] == ["matched", "matched"]

    ports.replace("docs/guide.md", "answer; // 42", "answer + 1; // 43")
    ports.passes()
    assert {name for name in ports.uncached() if name.startswith("lend:")} == {"lend:js-docs-guide"}

    ports.replace("targets/js/index.js", "42", "40")
    assert ports.arena("run", "js-*").returncode == 1
    assert [(it["page"], it["line"]) for it in ports.report["findings"]] == [("docs/guide.md", 3)]
    ports.arena("run", "--update")
    assert "// 41" in (ports.root / "docs/guide.md").read_text()


def test_a_missing_toolchain_makes_only_its_own_blocks_not_run(ports, tmp_path):
    ports.write("targets/js/BUILD.toml", '[[page]]\neach = "//docs/guide.md"\n')
    shutil.rmtree(ports.root / "targets/sh")
    (tmp_path / "bin").mkdir()
    for program in ("bash", "sh", "git"):
        os.symlink(need(program), tmp_path / "bin" / program)
    ports.env["PATH"] = str(tmp_path / "bin")
    assert ports.arena("run", "--require").returncode == 1
    assert [block["status"] for block in ports.report["blocks"]] == ["not-run", "matched"]
    assert ports.nodes["lend:js-docs-guide"]["code"] == "missing-tool"
    del ports.env["PATH"]
    ports.passes("--require")
    assert [block["status"] for block in ports.report["blocks"]] == ["matched", "matched"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (
            '[[page]]\neach = "//docs/*.md"\nonly = ["js"]',
            'only: unknown language "js". Did you mean "javascript"?',
        ),
        ('[[page]]\neach = "//../*.md"', "leaves the worktree"),
        ('[[artifact]]\neach = "//docs/*.md"\nname = "{{stem}}"\nrun = "true"', "leaves the worktree"),
    ],
)
def test_mistakes_are_refused(ports, table, message):
    ports.write("targets/js/BUILD.toml", table)
    done = ports.arena("list")
    assert done.returncode == 2
    assert message in done.stderr


def test_init_gives_each_port_the_blocks_of_its_language(ports):
    ports.write("targets/js/BUILD.toml", "")
    shutil.rmtree(ports.root / "targets/sh")
    succeeds(ports, "init")
    [table] = loaded(ports, "js/BUILD.toml")["page"]
    assert table == {"each": "//docs/*.md", "only": ["javascript", "typescript"]}
    ports.passes()
    assert lends(ports) == {"js-docs-guide": "passed", "docs-guide": "passed"}


def test_import_gives_each_port_the_blocks_of_its_language(site):
    site.write("README.md", PAGE)
    site.write("port/package.json", '{"name": "port", "type": "module", "main": "index.js"}')
    site.write("port/index.js", "export const answer = 42\n")
    step = "({ cwd: '.', command: ['node', 'index.js'] })"
    entry = "slug: 'js', artifact: 'js-0', runs: ['js:index.js'], tools: [],"
    entry += f" prepare: () => [], run: () => {step}"
    port = json.dumps(str(site.root / "port"))
    site.write(
        "artifacts.mjs",
        f"export const arenaWorktree = () => {port}\nexport const ARTIFACTS = [{{ {entry} }}]",
    )
    succeeds(site, "import", "artifacts.mjs")
    site.passes("js-README")
    assert lends(site) == {"js-README": "passed"}


@pytest.mark.slow
def test_init_builds_a_workspace_package_before_its_examples_and_pages(tmp_path, site):
    need("npm", "tsc")
    site.write("package.json", '{"private": true, "workspaces": ["packages/*"]}')
    site.write(".gitignore", "dist\nnode_modules\n")
    build = "tsc --declaration --module node16 --outDir dist src/index.ts"
    for name, needs in (("base", {}), ("port", {"base": "*"})):
        fields = {"name": name, "version": "1.0.0", "type": "module", "exports": "./dist/index.js"}
        fields |= {"scripts": {"build": build}, "dependencies": needs}
        site.write(f"packages/{name}/package.json", json.dumps(fields))
    site.write("packages/base/src/index.ts", "export const half: number = 21\n")
    site.write("packages/port/src/index.ts", 'import { half } from "base"\nexport const answer = 2 * half\n')
    site.write("examples/show.mjs", 'import { answer } from "port"\nconsole.log(answer)\n')
    site.write(
        "README.md",
        '```ts\nimport { answer } from "port";\nanswer; // 42\n```\n\n```js file="examples/show.mjs"\n```\n',
    )
    succeeds(site, "init")
    assert written(site)["prepare"]["build-port"]["dependencies"] == ["packages", "build-base"]
    site.passes("--require")
    assert lends(site) == {"README": "passed", "node-show": "passed"}
    site.replace("packages/base/src/index.ts", "21", "20")
    assert site.arena("run").returncode == 1
    assert lends(site)["README"] == "failed"
