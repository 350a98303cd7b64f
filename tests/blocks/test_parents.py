"""Pages that start with the same imports share one interpreter's imports, and nothing else."""

import os

import pytest

from arena.run.sandbox import choice
from tests import outbox
from tests.project import wait_until
from tests.toolchains import need, need_isolation

# Pages that tell the same TOKEN were forked from one import of the library.
LIBRARY = "import os\nTOKEN = os.urandom(8).hex()\nVALUE = 1\n"


@pytest.fixture(autouse=True)
def project(site):
    need_isolation()
    site.write("targets/app/BUILD.toml", '[[page]]\neach = "*.md"\nenv = { PYTHONPATH = "{{worktree}}" }\n')
    site.write("targets/app/lib/__init__.py", LIBRARY)
    site.write("targets/app/lib/sub.py", "")


def write_pages(site, **pages):
    for name, code in pages.items():
        site.write(f"targets/app/{name}.md", f"```python\n{code}\n```\n")


def reasons(site):
    """Run the pages one at a time, and return why each block failed, by page."""
    site.arena("run", "-j1")
    return {
        block["page"][-4]: block.get("reason")
        for block in site.report["blocks"]
        if block["status"] == "failed"
    }


def count_imports(site, *pages):
    """Run pages that must pass, one at a time. Return how many different values of TOKEN they saw."""
    tell = f"import os\nos.system(f'''{outbox.append_command(site.root / 'executed.log', '{lib.TOKEN}')}''')"
    write_pages(site, **{f"p{number}": f"{page}\n{tell}" for number, page in enumerate(pages)})
    return len(set(site.passes("-j1")))


def test_pages_share_their_imports_and_nothing_that_they_do_afterwards(site):
    page = """import lib, os
assert (lib.VALUE, os.getenv('X'), os.listdir(os.environ['HOME'])) == (1, None, [])
lib.VALUE = 2; os.environ['X'] = '1'; open('mark', 'x'); open(os.environ['HOME'] + '/mark', 'x')"""
    assert count_imports(site, page, page, page) == 1


def test_a_page_lacks_the_module_that_only_another_has_imported(site):
    write_pages(site, d="import lib.sub\nlib.sub", e="import lib\nlib.sub")
    [(page, reason)] = reasons(site).items()
    assert (page, "has no attribute 'sub'" in reason) == ("e", True)


def test_pages_that_import_different_modules_share_their_package_and_no_more(site):
    pages = []
    for name in "abcdefgh":
        site.write(f"targets/app/lib/{name}.py", "")
        seen = "sorted(name for name in sys.modules if name.startswith('lib.'))"
        pages.append(f"import lib.{name}, sys\nassert {seen} == ['lib.{name}']")
    assert count_imports(site, *pages) == 1


@pytest.mark.parametrize(
    ("setting", "check", "imports"),
    [
        ("", "gc.get_threshold()[0] < 10**4 and any(x is vars(lib) for x in gc.get_objects())", 1),
        ("gc.disable()", "not gc.isenabled()", 1),
        ("gc.set_threshold(2 * gc.get_threshold()[0])", "gc.get_threshold()[0] < 10**4", 2),
        ("gc.freeze()", "gc.get_freeze_count()", 2),
    ],
)
def test_a_page_has_the_garbage_collector_as_the_imports_left_it(site, setting, check, imports):
    site.append("targets/app/lib/__init__.py", f"import gc\n{setting}\n")
    page = f"import lib, gc\nassert {check}"
    assert count_imports(site, page, page) == imports


def test_pages_share_them_under_landlock_too(site, monkeypatch):
    need_isolation(choice.LandlockSandbox)
    monkeypatch.setattr(choice, "STRONGEST_FIRST", (choice.LandlockSandbox,))
    assert count_imports(site, "import lib", "import lib") == 1


@pytest.mark.parametrize(
    ("library", "page"),
    [
        ("PID = os.getpid()", "assert lib.PID == lib.os.getpid()"),
        ("KEPT = [1]; os.register_at_fork(after_in_child=KEPT.clear)", "assert lib.KEPT"),
        ("import sys; write = sys.stdout.write", "lib.write('yo\\n')\n#> yo"),
    ],
)
def test_a_page_that_fails_only_as_a_fork_passes(site, library, page):
    site.append("targets/app/lib/__init__.py", f"{library}\n")
    write_pages(site, a=f"import lib\n{page}")
    assert reasons(site) == {}


def test_the_shared_imports_count_against_the_deadline_of_the_first_block(site):
    site.append("targets/app/BUILD.toml", "deadline = 2\n")
    site.append("targets/app/lib/__init__.py", "import time\ntime.sleep(1.1)\n")
    write_pages(site, a="import lib\nlib.time.sleep(1.1)")
    assert "s allowed" in reasons(site)["a"]


def test_a_page_whose_failure_is_accepted_runs_only_once(site):
    count = outbox.append_command(site.root / "executed.log", "ran")
    write_pages(site, a=f"import lib\nlib.os.system('''{count}''')\n1 / 0")
    assert site.arena("accept").returncode == 0
    site.executed()
    assert site.passes("--force") == ["ran"]


@pytest.mark.parametrize(
    "effect",
    [
        "print('hello')",
        "open('made', 'x').close()",
        "open('/tmp/made', 'x').close()",
        "os.system('true')",
        "KEPT = open(__file__)",
        "os.chdir(os.path.dirname(__file__))",
        "import mmap; SHARED = mmap.mmap(-1, 8)",
        "import signal; signal.alarm(600)",
        "import signal; signal.signal(signal.SIGCHLD, signal.SIG_IGN)",
        "import threading; threading.Thread(target=threading.Event().wait, daemon=True).start()",
    ],
)
def test_an_import_with_an_effect_is_made_by_each_page(site, effect):
    site.append("targets/app/lib/__init__.py", f"{effect}\n")
    assert count_imports(site, "import lib", "import lib") == 2


def test_an_import_whose_hook_ends_every_fork_fails_no_page(site):
    site.append("targets/app/lib/__init__.py", "os.register_at_fork(after_in_child=lambda: os._exit(1))\n")
    assert count_imports(site, "import lib", "import lib") == 2


@pytest.mark.parametrize(
    "litter",
    [
        "open('/tmp/mark', 'x')",
        "assert os.stat('.').st_mode & 0o70; os.chmod('.', 0o700)",
        "os.mkdir('../beside')",
        "os.setxattr('.', 'user.mark', b'1', os.XATTR_CREATE)",
        "os.rmdir(os.environ['HOME'])",
        "os.unlink(lib.__path__[0] + '/sub.py')",
        "assert os.system('! grep -qx sleep /proc/[0-9]*/comm') == 0; os.system('sleep 600 &')",
        "s = socket.socket(); s.bind(('', 8000)); s.listen();"
        " c = socket.create_connection(('localhost', 8000)); s.accept()[0].close()",
    ],
)
def test_no_page_meets_what_another_has_left_behind(site, litter):
    # A page that met it would fail, run again alone, and so be counted twice.
    count = outbox.append_command(site.root / "executed.log", "ran")
    page = f"import lib, os, socket\nos.system('''{count}''')\n{litter}"
    write_pages(site, a=page, b=page)
    assert site.passes("-j1") == ["ran", "ran"]


def test_a_fork_that_dies_fails_its_own_page_as_an_interpreter_would(site):
    write_pages(site, a="import os\nos._exit(3)", b="import os\nos.kill(os.getpid(), 15)", c="print(1)")
    failed = reasons(site)
    assert list(failed) == ["a", "b"]
    assert ("status 3" in failed["a"], "signal 15" in failed["b"]) == (True, True)


@pytest.mark.parametrize(("seeding", "draws"), [("", 2), ("random.seed(1)", 1)])
def test_random_numbers_differ_unless_an_import_has_seeded_them(site, seeding, draws):
    site.append("targets/app/lib/__init__.py", f"import random\n{seeding}\n")
    page = "import lib\nlib.TOKEN = lib.random.random()"
    assert count_imports(site, page, page) == draws


def test_each_page_is_keyed_on_the_shared_imports_and_on_its_own_reads_alone(site):
    need("strace")
    read = "import lib\nopen(lib.__path__[0] + '/../{}.txt').read()"
    write_pages(site, a=read.format("one"), b=read.format("two"), c=read.format("one"))
    for name in ("one", "two"):
        site.write(f"targets/app/{name}.txt", "")
    site.passes("-j1")
    for file, pages in (("one.txt", "ac"), ("two.txt", "b"), ("lib/__init__.py", "abc")):
        site.append(f"targets/app/{file}", "# again\n")
        site.passes("-j1")
        assert {name[-1] for name in site.uncached() if name.startswith("lend:")} == set(pages)


def test_no_record_names_the_directory_in_which_the_next_page_works(site, tmp_path):
    need("strace")
    (tmp_path / "roots").mkdir()
    site.env["LIBTMUX_DOCS_ARENA_ROOT"] = str(tmp_path / "roots")
    page = "import lib\nimport colorsys, time\nopen('notes', 'a+').read(); time.sleep(0.02)"
    write_pages(site, **{f"page-{number}": page for number in range(12)})
    site.passes("-j8")
    records = [path.read_text() for path in (site.root / ".arena/cache").rglob("*.json")]
    assert len(records) == 12
    assert not [record for record in records if "roots/arena-" in record]


def test_a_fork_is_keyed_on_a_package_that_only_its_own_code_imports(site, tmp_path):
    need("strace")
    packages = tmp_path / "site-packages"
    site.write(packages / "extra.py", "")
    site.write(packages / "extra-1.dist-info/RECORD", "extra.py,sha256=1,0\n")
    site.replace("targets/app/BUILD.toml", '"{{worktree}}"', f'"{{{{worktree}}}}:{packages}"')
    write_pages(site, a="import lib\nlib.VALUE", b="import lib\nlib.VALUE\nimport extra")
    site.passes("-j1")
    site.write(packages / "extra-1.dist-info/RECORD", "extra.py,sha256=2,0\n")
    site.passes("-j1")
    assert {name for name in site.uncached() if name.startswith("lend:")} == {"lend:b"}


def test_a_library_that_is_edited_after_the_shared_import_leaves_no_stale_pass(site):
    reached = outbox.append_command(site.root / "reached", "")
    wait = f"while not os.path.exists('{site.root}/go'): pass"
    write_pages(
        site, a=f"import lib, os\nos.system('''{reached}''')\n{wait}", b="import lib\nassert lib.VALUE == 1"
    )
    with site.start("arena", "run", "-j1") as running:
        wait_until((site.root / "reached").exists)
        site.replace("targets/app/lib/__init__.py", "VALUE = 1", "VALUE = 2")
        site.write("go", "")
        running.communicate()
    assert site.nodes["lend:b"]["status"] == "passed"
    assert list(reasons(site)) == ["b"]


def test_no_parent_outlives_the_run(site, tmp_path):
    (tmp_path / "roots").mkdir()
    site.env["LIBTMUX_DOCS_ARENA_ROOT"] = str(tmp_path / "roots")
    write_pages(site, a="print(1)", b="import lib\nlib.VALUE")
    site.passes()
    assert os.listdir(tmp_path / "roots") == []
