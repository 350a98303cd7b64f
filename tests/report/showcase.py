"""Projects for the reports to tell of: a small one that passes, and one with every outcome."""

import textwrap

from arena.report.model import Entry

BUILD = """
    [defaults]
    proof = "witness"
    lines = "off"
    trace = false
    run = "sh {{file}}"

    [[artifact]]
    each = "*.sh"
    name = "sh-{{stem}}"
"""
COUNTED = 'sh ../../count.sh "$(basename "$0" .sh)"\n'
CONTACT = "tmux new-session -d -s demo 'sleep 600' || exit 1\n"
# Terminal escapes, workflow commands, markup of three kinds, and bytes that are not UTF-8 or not XML.
AWKWARD = (
    b"\x1b]0;retitled\x07\x1b[2J\x00\xff\xef\xbf\xbe\n"
    b"::error::forged\n  ::warning::forged\ncr\r::notice::forged\nsee ##[error]forged\n"
    b"]]></failure></pre></script><script>document.title='forged'</script><img src=x id=forged>\n"
    b"````\n# forged\n"
)


def entry(name, result, **fields):
    return Entry(name, result, **fields)


def fence(file, region=None, body=""):
    return f'```sh file="{file}"{f" region={chr(34)}{region}{chr(34)}" if region else ""}\n{body}```\n\n'


def small(site):
    """Two counted examples, of which docs/a.md:3 quotes one."""
    site.write("targets/site.toml", 'pages = ["docs/**/*.md"]\n[languages]\nsh = "sh"\n')
    site.write("targets/sh/BUILD.toml", BUILD)
    for name in "ab":
        site.write(f"targets/sh/{name}.sh", COUNTED + CONTACT)
    site.write("docs/a.md", "# A\n\n" + fence("a.sh"))
    return site


def gated(site, name):
    """Make an example wait, once it is counted, until the returned file exists."""
    site.write(f"targets/sh/{name}.sh", f"{COUNTED}until [ -e ../../go ]; do sleep 0.02; done\n{CONTACT}")
    return site.root / "go"


def showcase(site):
    site.write(
        "targets/site.toml", 'pages = ["docs/**/*.md"]\nnot_code = ["**/*.txt"]\n[languages]\nsh = "sh"\n'
    )
    _shell_examples(site)
    _stopped_examples(site)
    site.write("docs/index.md", "# Nothing is quoted here\n")
    site.write("docs/start.md", "# Start\n\n" + fence("hello.sh") + fence("greet.sh") + fence("sample.txt"))
    site.write("docs/capture.md", "# Capture\n\n" + fence("capture.sh") + fence("noisy.sh"))
    site.write("docs/layout.md", "# Layout\n\n" + fence("layout.sh", "split") + fence("next.sh"))
    site.write("docs/more, 100%.md", "# More\n\n" + fence("other/attach.sh") + fence("other/lost.sh"))
    site.write("docs/ports.md", '# Ports\n\n```text file="targets/zig/z1.sh"\n```\n\n' + fence("gone.sh"))
    return site


def _shell_examples(site):
    site.write(
        "targets/sh/BUILD.toml",
        '[worktree]\nquoted_path = "//published"\n'
        + textwrap.dedent(BUILD)
        + textwrap.dedent("""
            overrides."greet.sh" = { expect = [{ shows = "good morning" }] }

            [[exempt]]
            path = "other/attach.sh"
            code = "needs-terminal"
            why = "It attaches <b>a person</b>."
            gate = "none"

            [[known_drift]]
            path = "next.sh"
            why = "The site shows the next release."
        """),
    )

    def pane(text):
        script = f'tmux new-session -d "{text}; tmux wait-for -S shown; sleep 600" || exit 1\n'
        return script + "tmux wait-for shown\n"

    files = {
        "hello.sh": CONTACT,
        "greet.sh": pane("echo good morning"),
        "capture.sh": pane("echo no such file") + "seq -f 'step %g' 30\nexit 3\n",
        "noisy.sh": pane("echo '<img src=x id=forged>'; echo '::error::forged'")
        + "cat awkward.bin\nexit 1\n",
        "layout.sh": CONTACT + "# region: split\ntmux split-window -h 'sleep 600'\n# endregion\n",
        "next.sh": CONTACT,
        "other/attach.sh": "tmux attach\n",
        "other/lost.sh": "tmux list-sessions\n",
        "sample.txt": "<h1 id=forged>demo: 1 windows</h1>\n",
    }
    for name, text in files.items():
        site.write(f"targets/sh/{name}", text)
        site.write(f"published/{name}", text)
    site.write("targets/sh/awkward.bin", AWKWARD)
    site.replace("published/layout.sh", "-h", "-v")
    site.append("published/next.sh", "tmux rename-session next\n")


def _stopped_examples(site):
    step = "[prepare.modules]\ncommand = \"sh -c 'echo registry is $0; exit 7' down\"\n"
    build = textwrap.dedent(BUILD)
    site.write("targets/go/BUILD.toml", step + build.replace("sh-", "go-") + 'prepare = ["modules"]\n')
    site.write(
        "targets/zig/BUILD.toml", '[worktree]\ntools = ["no-such-zig"]\n' + build.replace("sh-", "zig-")
    )
    for number in range(1, 41):
        site.write(f"targets/go/g{number}.sh", CONTACT)
        site.write(f"targets/zig/z{number}.sh", CONTACT)
