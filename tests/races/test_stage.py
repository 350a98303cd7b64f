import pytest

from arena.gates.races.model import Budget
from tests.toolchains import need

# The second repetition would find its session taken, were the server not a fresh one.
EXAMPLE = """
    package main

    import (
        "os"
        "os/exec"
    )

    func main() {
        command := exec.Command("tmux", SOCKET "new-session", "-d", "-s", "example", "cat")
        if output, err := command.CombinedOutput(); err != nil {
            os.Stderr.Write(output)
            os.Exit(1)
        }
    }
"""


@pytest.fixture
def lend(project):
    need("tmux", "go", "gcc")
    options = {"lend": "example", "programs": True, "budget": Budget(2, (2,))}
    return lambda source, **more: project.examine("go-race", {"main.go": source}, **options, **more)


@pytest.mark.parametrize("socket", ['"-S", os.Getenv("LIBTMUX_SOCKET_PATH"),', ""], ids=["adapter", "plain"])
def test_each_run_is_lent_a_fresh_server(lend, socket):
    answer = lend(EXAMPLE.replace("SOCKET", socket))
    assert (answer["verdict"], answer["runs"]) == ("clean", 2)


def test_a_program_that_never_uses_the_lent_server_is_insufficient(lend):
    answer = lend("package main\nfunc main() { println() }")
    assert (answer["verdict"], answer["reason"]) == (
        "insufficient",
        "no run sent a command to the lent server",
    )


def test_no_server_to_lend_is_an_error(lend, monkeypatch):
    monkeypatch.setenv("LIBTMUX_DOCS_ARENA_TMUX", "/absent")
    answer = lend("package main\nfunc main() { println() }")
    assert answer["verdict"] == "error"
    assert answer["reason"].startswith("no server could be lent: ")


def test_the_lent_tmux_does_not_hide_the_lanes_compilers(project):
    need("tmux", "g++", "gcov")
    source = """
        #include <pthread.h>
        #include <stdlib.h>
        void *run(void *) { return (void *)(long)system("tmux new-session -d cat"); }
        int main() { pthread_t thread; pthread_create(&thread, 0, run, 0); pthread_join(thread, 0); }
    """
    commands = (("g++", "a.cpp"), ("./a.out",))
    assert (
        project.examine("cpp-tsan", {"a.cpp": source}, lend="example", commands=commands)["verdict"]
        == "clean"
    )


def test_without_a_lend_neither_a_build_nor_a_run_is_pointed_at_the_callers_server(project):
    need("g++", "gcov", "cmake", "ctest")
    note = 'echo "[$TMUX$LIBTMUX_SOCKET_PATH] $HOME $TMUX_TMPDIR" >> "${0%/*}/seen"'
    cmake = """
        cmake_minimum_required(VERSION 3.16)
        project(noting NONE)
        add_custom_target(noting ALL sh "${CMAKE_SOURCE_DIR}/note.sh" VERBATIM)
        enable_testing()
        add_test(NAME note COMMAND sh "${CMAKE_SOURCE_DIR}/note.sh")
    """
    socket = f"{project.root}/socket"
    callers = {"TMUX": f"{socket},1,0", "LIBTMUX_SOCKET_PATH": socket, "TMUX_TMPDIR": str(project.root)}
    files = {"a.cpp": "", "CMakeLists.txt": cmake, "note.sh": note}
    project.examine("cpp-tsan", files, env=callers | {"HOME": "/callers"})
    seen = (project.root / "seen").read_text()
    assert [line.startswith("[] /callers /") for line in seen.splitlines()] == [True, True]
    assert str(project.root) not in seen
