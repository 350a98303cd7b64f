"""What the tracer makes of real commands."""

import os
import shutil
import sys

import pytest

from arena.run.tracing.reads import find_accesses
from arena.run.tracing.strace import why_untraceable
from tests.toolchains import need


@pytest.fixture
def reads(bench):
    need("strace")

    def run(script, **options):
        bench.write(".arena/script", script)
        bench.trace = bench.watch("sh .arena/script", **options).trace
        bench.accesses = find_accesses(bench.trace)
        files = bench.accesses.files
        inside = {os.path.relpath(path, bench.root): files[path].name.lower() for path in files}
        return {path: how for path, how in inside.items() if not path.startswith(".")}

    return run


def test_an_open_a_stat_a_miss_and_a_listing_are_told_apart(bench, reads):
    for name in ("opened", "looked", "folder/listed"):
        bench.write(name, "")
    seen = reads("cat opened absent; test -e looked; ls -U folder")
    assert seen == {"opened": "content", "absent": "absent", "looked": "size", "folder": "size"}
    assert bench.accesses.listings == {f"{bench.root}/folder"}


@pytest.mark.parametrize("name", ["é> x", 'a"b\\n', "two\nlines", "\udcff", "a) = 0"])
def test_any_name_is_kept(bench, reads, name):
    bench.write(f"{name}/{name}", "")
    assert reads("cd ./*/ && cat ./*")[f"{name}/{name}"] == "content"


def test_a_link_gives_both_names_and_dots_follow_it(bench, reads):
    bench.write("deep/real/file", "")
    bench.write("deep/beside", "")
    (bench.root / "link").symlink_to("deep/real")
    seen = reads("cat link/file; test -e link/../beside")
    assert seen == {"link/file": "content", "deep/real/file": "content", "deep/beside": "size"}


def test_a_relative_program_is_found_from_where_its_parent_was(bench, reads):
    shutil.copy(need("true"), bench.write("tools/run", ""))
    assert reads("cd tools; ./run; :")["tools/run"] == "content"


def test_what_the_commands_read_counts_only_until_they_replace_it(bench, reads):
    bench.write("kept/input", "")
    bench.write("old", "")
    seen = reads(
        "cat old; echo >old; mkdir -p kept new/deep; echo >t; mv t new/t; cat new/t new/deep/x kept/input; :"
    )
    assert [path for path in seen if seen[path] == "content"] == ["old", "kept/input"]
    assert [path for path in bench.trace.products() if path.startswith(str(bench.root))] == [
        f"{bench.root}/new",
        f"{bench.root}/old",
    ]


def test_a_file_that_is_opened_for_writing_and_left_alone_is_read(bench, reads):
    file = bench.write("fixture.db", "")
    # The clock of a file system is coarse: wait for its next tick.
    while bench.write(".arena/tick", "x").stat().st_ctime_ns <= file.stat().st_ctime_ns:
        pass
    assert reads("cat <>fixture.db; echo x 1<>changed") == {"fixture.db": "content", "changed": "content"}
    assert f"{bench.root}/changed" in bench.accesses.written
    assert str(file) not in bench.accesses.written


def test_cached_bytecode_stands_for_its_source(bench, reads):
    bench.write("helper.py", "")
    script = f"env -u PYTHONDONTWRITEBYTECODE -u PYTHONPYCACHEPREFIX {sys.executable} -S -c 'import helper'"
    cold, warm = reads(script), reads(script)
    assert (bench.root / "__pycache__").is_dir()
    assert cold == warm == {"helper.py": "content"}


def test_reads_through_io_uring_are_seen(bench, reads):
    bench.write("file", "")
    assert reads(f"UV_USE_IO_URING=1 {need('node')} -e 'fs.promises.readFile(\"file\")'")["file"] == "content"
    assert not bench.trace.hindered


def test_a_program_that_may_need_io_uring_is_noticed(bench, reads):
    reads(f"{sys.executable} -c 'import ctypes; ctypes.CDLL(None).syscall(425, 0, 0)'")
    assert bench.trace.hindered


def test_a_second_tracer_is_noticed(bench, reads):
    reads("true")
    assert not bench.trace.hindered
    reads("strace true; true")
    assert bench.trace.hindered


def test_a_machine_that_cannot_trace_says_why(bench, monkeypatch):
    monkeypatch.setenv("PATH", str(bench.root))
    assert why_untraceable() == "strace is not installed"
    bench.write("strace", "#!/bin/sh\necho 'PTRACE_TRACEME: Operation not permitted' >&2; exit 1\n")
    assert "Operation not permitted" in why_untraceable()
    assert bench.watch("/bin/true").trace is None
