"""What the adoption tests share."""

import shutil
import tomllib
from pathlib import Path

ADAPTER = (Path(__file__).parent / "adapter.sh").read_text()
HELLO = "tmux new-session -d -s hello\n"
EXAMPLES = {"py": 4, "ts": 6, "rs": 5, "go": 6, "java": 3, "dotnet": 5, "cxx": 4, "swift": 4}


def add_ports(site):
    """The registry in scripts/, and its eight checkouts beside the site."""
    shutil.copytree(Path(__file__).parent / "registry", site.root / "scripts")
    for slug, count in EXAMPLES.items():
        site.write(f"../ports/{slug}/adapter.sh", ADAPTER)
        site.write(f"../ports/{slug}/.gitignore", "out/\n")
        site.write(f"../ports/{slug}/docs/shared.md", "# Shared\n")
        for number in range(1, count + 1):
            site.write(f"../ports/{slug}/examples/{number}.sh", ". ./adapter.sh\n")
            site.write(f"../ports/{slug}/docs/{number}.md", "# Page\n")
    site.write("README.md", quoting("examples/1.sh", language="go"))


def contents(folder):
    """Every file but the arena's state."""
    files = (path for path in folder.rglob("*") if path.is_file() and ".arena" not in path.parts)
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def loaded(site, name):
    return tomllib.loads((site.root / "targets" / name).read_text("utf-8-sig"))


def written(site):
    """The arena.toml that init wrote."""
    return tomllib.loads((site.root / "arena.toml").read_text("utf-8-sig"))


def quoting(*files, language="text"):
    return "".join(f'```{language} file="{file}"\n```\n\n' for file in files)


def succeeds(site, *args, **options):
    done = site.arena(*args, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def lends(site):
    """The status of each lend of the last run."""
    return {name[5:]: node["status"] for name, node in site.nodes.items() if name.startswith("lend:")}
