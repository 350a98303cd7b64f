"""This module decides what to do about one quoted file.

The hazard rules only read text, so they can both miss a hazard and report a false one.

Explained as `proposed-exemptions`: The exemptions that `init` and `tailor` write for you to review.

Their `why` starts with "To review", and their `gate` is "none". Confirm each, or replace it with an artifact.
Each code says what the file does, or a local file that it uses:

- `destructive`: calls `rm`, `mv`, `sudo`, `kill`, `git checkout`, `shutil.rmtree` or the like. Removing its
  own temporary directory does not count.
- `needs-network`: calls `ssh`, `curl`, `git clone`, `pip install`, `fetch()` or the like.
- `ambient`: sets up a developer's machine (`.tmuxp.yaml`, `install.sh`), picks a fixed socket path, replaces
  a child's environment, uses the home directory where that is not private, or needs a `before_script`,
  plugin, variable or shell that is the caller's.
- `needs-terminal`, `needs-client`: attaches, prompts or switches a client.
- `unbounded-stream`: starts a server that never ends.
- `generated`: is ignored by git, so a fresh clone lacks it. This holds before and after the site is built.
- `config`: is JSON, YAML, TOML or the like, and no workspace.

These rules search text. They flag some harmless files, and they miss a command that is assembled at run time
or lies in a library.
"""

import re
from collections.abc import Iterator

import attrs

from arena.adopt.library import library_services, services_in
from arena.languages.common.recipe import (
    Hazard,
    HazardRule,
    NoRecipe,
    Recipe,
    companions,
    recipe_for,
    recipes_of,
)
from arena.languages.common.source import SourceFile
from arena.regex import Regex


def _pattern_for_calls(programs: str) -> str:
    """Return a pattern for one of `programs` as a word of a command or argv, not a variable or an option.

    In `programs`, "~" joins the words of one command.
    """
    words = "|".join(programs.split()).replace("~", _GAP)
    return rf"(?:(?<![\w.$-])|(?<=\\[nt]))(?:{words})(?=[\"'`;)$\\|&<]|[ \t]*$|[ \t]+(?![ \t]|:?=))"


# This matches what separates two words in a shell command, in a list, or in a chain of Rust's `.arg()`.
_GAP = r"""(?:["',\s\[]|\)\s*\.args?\(&?)+"""
_GIT = r"git(?:~-[Cc]~[^\s,]+)*"
_DANGERS = (
    HazardRule(
        "destructive",
        "calls",
        _pattern_for_calls(
            "sudo doas su rm rmdir shred mkfs[.\\w]* pkill killall shutdown reboot poweroff systemctl "
            r"launchctl crontab chown dd(?=\s+\w+=) mv unlink truncate~-\w+ chmod~-R sed~-\w*i[.\w]* "
            rf"{_GIT}~(?:clean|reset|checkout|restore|switch|stash|commit|rebase|merge) "
            "make~(?:(?:dist)?clean|(?:un)?install)"
        )
        + r"|(?<![\w.-])kill(?=[ \t]+[-$%`\d\"])|\s-delete\b"
        r"|\bfrom\s+(?:os|shutil)\s+import\b.*\b(?:remove|removedirs|kill|killpg|move|rename)\b"
        r"|\b(?:rmtree|shutil\.move|os\.(?:remove(?:dirs)?|kill(?:pg)?|[Rr]ename|Remove(?:All)?)"
        r"|process\.kill|syscall\.Kill|fs(?:\.|::)rename(?:Sync)?"
        r"|remove_(?:dir_all|dir|file)|(?:rm|rmdir|unlink)(?:Sync)?)(?=\()",
    ),
    HazardRule(
        "needs-network",
        "calls",
        _pattern_for_calls(
            "ssh autossh scp sftp rsync mosh curl wget ncat netcat socat telnet ftp docker podman "
            r"""kubectl terraform aws gcloud apt apt-get dnf yum pacman brew npx uvx """
            r"""ping(?=[\x20\t]+[-\w$]) nc(?=\s+[-\w$.]+\s+\S|["']) """
            f"{_GIT}~(?:clone|fetch|pull|push) gh~(?:api|auth|issue|pr|release|repo) "
            "(?:pip3?|pipx|npm|pnpm|yarn|cargo|go|gem)~(?:install|uninstall|add|get|publish)"
        )
        + r"|\b(?:urlopen|urlretrieve|(?:requests|httpx|https?|axios)\.(?:[Gg]et|[Pp]ost|put|delete|request)"
        r"|fetch|net\.Dial|TcpStream::connect|create_connection)(?=\()|\b(?:paramiko|reqwest|aiohttp)\b"
        r"|\bimport\s+(?:requests|httpx)\b",
    ),
    HazardRule(
        "ambient",
        "writes to",
        r"""(?:>>?\s*|\b(?:tee|(?:cp|ln|install)[ \t]+\S+)[ \t]+(?:[^\s;|&]+[ \t]+)*?)"""
        r"""["']?/(?:etc|usr|opt|home|root|var)/[^\s"']*""",
    ),
)
# Only an example that tmux witnesses gets a private HOME.
_IN_CALLERS_HOME = HazardRule(
    "ambient",
    "reaches the caller's own home with",
    r"~/|\$\{?HOME\b|\b(?:Path\.home|expanduser|UserHomeDir|home_?dir)\b",
)
_TMUX_OPTIONS = rf"\b(?:tmux|TMUX_BIN\}}?){_GAP}(?:-\w+{_GAP}(?:[^-\s]\S*\s+)?)*-[2CNluv]*"
# tmux looks up a socket name in a private directory, so a name is safe. A socket path may belong to a server
# that the caller is using.
_SOCKET_NAME = Regex(rf"{_TMUX_OPTIONS}L|\bsocket_name(?=\s*[=:(][^=])|\b(?:With)?[Ss]ocketName(?=\s*[:(])")
_SOCKET_PATH = HazardRule(
    "ambient",
    "picks a socket outside a temporary folder with",
    rf"{_TMUX_OPTIONS}S|\bsocket_path(?=\s*[=:(][^=])|\b(?:With)?[Ss]ocketPath(?=\s*[:(])",
)
_MAKES_TEMPORARY = (
    r"\b(?:mktemp|mkdtemp(?:Sync)?|MkdirTemp|CreateTemp|TemporaryDirectory|tempdir(?=\()|TempDir::new)\b"
)
# These rules apply to programs in any language. They are skipped for an example with an adapter, which has
# its own way to reach the lent server.
_OBSTACLES = (
    HazardRule(
        "ambient",
        "could reach the caller's own server after",
        r"\bTMUX_TMPDIR\b(?<!\$TMUX_TMPDIR)(?<!\{TMUX_TMPDIR)|\benv\s+-i\b|\benv_clear\b|\benviron\.clear\b"
        r"|\benv\s*[=:]\s*\{(?![^}]*\b(?:environ|process\.env)\b)|\.Env\s*=\s*\[\]string\b",
    ),
    HazardRule(
        "needs-terminal",
        "attaches a client with",
        rf"\btmux{_GAP}(?:-2{_GAP})?attach\b|\btmux\s+at?(?![\w-])"
        r"|\battach-session\b|\.[Aa]ttach(?:_session)?(?=\()"
        r"|\btmux\s+new(?:-session)?(?![\w-])(?!(?:.|\\\n)*\s-\w*d)|\btmuxp\s+load\b(?!.*\s-d)",
    ),
    HazardRule(
        "needs-client",
        "needs a client for",
        r"\b(?:switch[-_]client|display-(?:popup|menu)|command-prompt|confirm-before)\b",
    ),
)
_SETS_UP_A_MACHINE = Regex(
    r"\.tmuxp\.\w+|\.tmuxinator\.ya?ml|\.envrc|\.(?:bash|zsh)(?:rc|env|_profile)|\.z?profile"
    r"|(?:un)?(?:install|bootstrap|provision)(?:[-_.]\w+)*\.(?:sh|bash|zsh|py)|setup\.py"
)
_ADAPTER = Regex("LIBTMUX_ARENA_(?:DESCRIPTOR|EVIDENCE)")


def picks_own_socket(code: str) -> bool:
    """Return whether `code` names a tmux socket, and so starts a server beside the lent one."""
    return bool(_SOCKET_NAME.search(code) or re.search(_SOCKET_PATH.pattern, code))


def has_adapter(example: SourceFile) -> bool:
    return any(_ADAPTER.search(file.code) for file in (example, *companions(example)))


def sets_up_a_machine(example: SourceFile) -> Hazard | None:
    found = _SETS_UP_A_MACHINE.fullmatch(example.name)
    return Hazard("ambient", "it sets up a developer's machine") if found else None


def _find_hazards(example: SourceFile, *, is_home_private: bool) -> Iterator[Hazard]:
    files = (example, *companions(example))
    checks = []
    for rule in _DANGERS:
        for file in files:
            checks.append((rule, file))
    if not is_home_private:
        checks += [(_IN_CALLERS_HOME, file) for file in files]
    if not has_adapter(example):
        makes_folder = any(re.search(_MAKES_TEMPORARY, file.code) for file in files)
        for file in files:
            checks += [(rule, file) for rule in _list_obstacle_rules(file, makes_folder)]
    codes = {file: _without_tidying(file.code) for file in files}
    for rule, file in checks:
        found = re.search(rule.pattern, codes[file], re.MULTILINE)
        if found:
            shown = found[0].strip().strip('"')
            line = codes[file].count("\n", 0, found.start() + found[0].index(shown)) + 1
            where = "" if file is example else f" of {file.file}"
            yield Hazard(rule.code, f"line {line}{where} {rule.what} {' '.join(shown.split())[:60]}")
    recipes = recipes_of(example)
    if recipes:
        yield from recipes.hazards(example)


def _list_obstacle_rules(file: SourceFile, makes_folder: bool) -> list[HazardRule]:
    rules = list(_OBSTACLES) if file.is_program else []
    recipes = recipes_of(file)
    if recipes:
        rules += recipes.obstacles
    if (recipes or file.is_program) and not makes_folder:
        rules.append(_SOCKET_PATH)
    return rules


def _without_tidying(code: str) -> str:
    """Return `code` without the calls that only remove a temporary file or directory that it created."""
    for name in re.findall(rf"\b(\w+)(?:, \w+)?\s*:?=[^=;\n]{{0,30}}?\b{_MAKES_TEMPORARY}", code):
        if len(re.findall(rf"\b{name}(?:, \w+)?\s*:?=(?!=)", code)) == 1:
            operand = rf"""[ \t]+"?\$\{{?{name}\b\}}?"?(?:/\w[\w.-]*)*"?"""
            removal = rf"""\brm(?:dir)?(?:[ \t]+-[-\w]*)*(?:{operand})+(?=[ \t]*(?:[;&|')}}]|2?>|$))"""
            call = rf"\b(?:rmtree|os\.Remove(?:All)?|rm(?:Sync)?|remove_dir_all)\(&?{name}(?=[,)])"
            code = re.sub(f"(?m){removal}|{call}", "", code)
    return code


_OTHER_DATABASE = Regex("sqlite|duckdb|mysql|mariadb", re.IGNORECASE)
_STOPS_SERVER = Regex(r"kill[-_]server|[Kk]illServer|\bserver\.[Kk]ill\(|\bwith\s+(libtmux\.)?Server\(")


@attrs.frozen(kw_only=True)
class RunAsArtifact:
    """This decision is to run the file as an artifact."""

    recipe: Recipe
    services: tuple[str, ...]
    """These are the services to lend. The tuple is empty if the file needs no server."""
    code: str
    inputs: tuple[str, ...]
    """These are the local files that the example uses. Another artifact may run them."""
    has_adapter: bool
    own_servers: bool
    stops_server: bool


@attrs.frozen
class NotCode:
    """This decision is that the file is prose, a picture or output."""


@attrs.frozen
class ByHand:
    """This decision is to leave the file to a person."""

    why: str


Decision = RunAsArtifact | Hazard | NotCode | ByHand


def decide(example: SourceFile, *, may_install: bool = True) -> Decision:
    """Return what to do about a quoted file. A `Hazard` means that it gets an exemption."""
    if example.kind == "prose":
        return NotCode()
    hazard = sets_up_a_machine(example)
    if hazard:
        return hazard
    if example.kind == "config":
        return Hazard("config", "it is configuration, not a program")
    if not example.exists:
        return ByHand("the checkout that runs does not have it")
    decision = _propose_target(example, may_install)
    # An example with no recipe is assumed to get a private HOME, since tmux may witness it once it has a
    # recipe.
    is_home_private = not has_adapter(example) and (
        isinstance(decision, ByHand) or "tmux" in decision.services
    )
    return next(_find_hazards(example, is_home_private=is_home_private), decision)


def _propose_target(example: SourceFile, may_install: bool) -> RunAsArtifact | ByHand:
    recipes = recipes_of(example)
    if recipes and re.fullmatch(recipes.test_files, example.name):
        return ByHand("it needs its test runner")
    if "{{" in example.file or not example.file.isprintable():
        return ByHand("its name cannot stand in a command")
    try:
        recipe = recipe_for(example, may_install=may_install)
    except NoRecipe as error:
        return ByHand(str(error))
    code = "\n".join(file.code for file in (example, *companions(example)))
    services = list(recipe.services) or services_in(code)
    if not services and recipe.library:
        services = library_services(example.root, recipe.library)
        services = [name for name in services if name != "postgres" or not _OTHER_DATABASE.search(code)]
    is_witnessed = "tmux" in services and not has_adapter(example) and not recipe.only_configures
    own_servers = is_witnessed and picks_own_socket(code)
    return RunAsArtifact(
        recipe=recipe,
        services=tuple(services),
        code=code,
        inputs=tuple(companion.file for companion in companions(example)),
        has_adapter=has_adapter(example),
        own_servers=own_servers,
        stops_server=is_witnessed and not own_servers and bool(_STOPS_SERVER.search(example.code)),
    )
