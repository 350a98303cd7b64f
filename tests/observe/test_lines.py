"""Each probe, on its real toolchain. The examples say in their comments what must be seen of each line."""

import subprocess
import sys

import pytest

from arena.run.tracing.observer import unwatched_variables
from tests.toolchains import need

PYTHON = '''
    """A docstring."""
    import os, sys, threading
    from typing import TYPE_CHECKING
    if TYPE_CHECKING:
        Name = str
    class Shape:
        sides: int
        def area(self): ...
    def never_called(
        argument=1,
    ):
        import json  # MISSED
        return dict(  # MISSED
            # Only a comment.
            a=1,  # MISSED
        )  # MISSED
    def one_line(): return 1  # MISSED
    def in_a_thread():
        class Local:
            sides = 3  # RAN
        f"{print('é')}"  # RAN
    def leave():
        os._exit(0)  # RAN
    try:
        threading.Thread(target=in_a_thread).run()  # RAN
    except OSError:
        sys.exit(1)  # MISSED
    if len(sys.argv) > 5:  # RAN
        print("untaken")  # MISSED
    else:
        thread = threading.Thread(target=in_a_thread)  # RAN
    leave()  # RAN
    print("after exit")  # MISSED
'''


@pytest.mark.parametrize("python", [sys.executable, "conda-python"])
def test_python(bench, python):
    bench.write("a.py", PYTHON)
    bench.check("a.py", f"{need(python)} a.py")


def test_python_is_followed_into_a_thread_and_a_child_in_another_environment(bench):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", bench.root / "other"], check=True)
    bench.write(
        "a.py",
        """
        import subprocess, sys, threading
        def work():
            subprocess.run(["other/bin/python", __file__, "child"], check=True)  # RAN
        if sys.argv[1:]:  # RAN
            print("in the child")  # RAN
        else:
            (thread := threading.Thread(target=work)).start()  # RAN
            thread.join()  # RAN
        """,
    )
    bench.check("a.py", f"{sys.executable} a.py")


def test_the_python_probe_hides_nothing_and_shows_nothing(bench):
    bench.write("own/sitecustomize.py", "MINE = 1")
    bench.write("a.py", "import sys, sitecustomize\nprint(sitecustomize.MINE, sys.path[1])  # RAN\n")
    bench.check("a.py", f"{sys.executable} a.py", env={"PYTHONPATH": str(bench.root / "own")})
    assert (bench.last.stdout, bench.last.stderr) == (f"1 {bench.root}/own\n", "")


def test_lines_that_end_in_a_bare_cr_are_not_taken_for_empty(bench):
    file = bench.write("a.py", "def f():\r    return 1\r")
    assert 2 in bench.watch(f"{sys.executable} a.py", files=["a.py"]).lines[file].unknown


def test_a_python_that_is_not_watched_gives_no_lines(bench):
    file = bench.write("a.py", "print(1)\n")
    observer = bench.watch(f"{sys.executable} -I a.py", files=["a.py"])
    assert not observer.lines
    assert "-I" in observer.silent[file]


def test_a_miss_is_no_evidence_where_another_process_was_not_watched(bench):
    need("strace")
    bench.write(
        "a.py",
        """
        import subprocess, sys
        if sys.argv[1:]:  # RAN
            print("in the child")  # UNKNOWN
        else:
            subprocess.run([sys.executable, "-I", __file__, "child"])  # RAN
        """,
    )
    assert "was not watched" in bench.check("a.py", f"{sys.executable} a.py").reason


def test_a_miss_is_no_evidence_after_a_debugger_took_over(bench):
    after = "RAN" if sys.version_info >= (3, 12) else "UNKNOWN"
    bench.write("a.py", f"import sys\nsys.settrace(None)  # RAN\nprint(1)  # {after}\n")
    bench.check("a.py", f"{sys.executable} a.py")


SHELL = r"""
    #!/bin/sh
    set -eu  # RAN
    never_called() {
        echo no  # MISSED
    }
    one_line() { echo no; }  # MISSED
    leave() {
        exit 0  # RAN
    }
    trap ': done' EXIT  # RAN
    cd /  # RAN
    printf '%s RAN' \
        continued  # RAN
    cat <<END_RAN
    RAN
    END_RAN
    value=$(  # RAN
        echo a  # RAN
        echo b  # RAN
    )  # RAN
    true ||  # RAN
        echo no  # MISSED
    if [ -n "${UNSET:-}" ]; then  # RAN
        echo untaken  # MISSED
    else
        echo taken |  # RAN
            cat  # RAN
    fi
    true RAN \
        && echo  # RAN
    for word in a; do  # RAN
        case $word in  # RAN
            b)
                echo no ;;  # MISSED
        esac
    done
    leave  # RAN
    echo after exit  # MISSED
"""


@pytest.mark.parametrize(
    ("command", "is_further_run"),
    [("bash a.sh", False), ("sh a.sh", True), ("/bin/sh -e a.sh", True), ("./a.sh", True)],
)
def test_shell(bench, command, is_further_run):
    bench.write("a.sh", SHELL)
    bench.check("a.sh", command, is_further_run=is_further_run)
    assert not bench.last.stderr


@pytest.mark.parametrize("traces", [True, False])
def test_only_a_script_that_bash_did_not_run_needs_a_further_run(bench, traces):
    bench.write("a.sh", "echo\n")
    assert bench.watch("sh a.sh", files=["a.sh"], traces=traces).further_runs()
    assert not bench.watch("bash a.sh", files=["a.sh"], traces=traces).further_runs()


def test_a_sourced_file_is_found_after_the_script_has_moved(bench):
    bench.write("lib/f.sh", "used() {\n  echo  # RAN\n}\nunused() {\n  echo  # MISSED\n}\n")
    bench.write("a.sh", ". lib/f.sh\ncd /\nused\n")
    bench.check("lib/f.sh", "bash a.sh")


def test_a_misnumbered_command_proves_nothing_of_the_line_that_it_names(bench):
    bench.write("a.sh", "x=$(\n  true\n  true\n  echo\n); exit\n\necho\n")
    assert 7 not in bench.watch("bash a.sh", files=["a.sh"]).lines[bench.root / "a.sh"].executed
    assert "\x1f7\x1fecho" in next(bench.products.glob("watch-0/bash-*")).read_text()


def test_a_process_substitution_is_not_taken_for_missed(bench):
    bench.write("a.sh", "while read -r word; do  # RAN\n  :  # RAN\ndone < <(\n  echo a\n)\n")
    bench.check("a.sh", "bash a.sh")


def test_a_script_that_ends_the_trace_has_no_misses(bench):
    bench.write("a.sh", "set +x  # RAN\necho  # UNKNOWN\n")
    assert "set +x" in bench.check("a.sh", "bash a.sh").reason


@pytest.mark.parametrize(("first", "command"), [("set -x  # RAN", "bash a.sh"), ("", "bash -x a.sh")])
def test_a_script_that_traces_itself_keeps_its_trace(bench, first, command):
    bench.write("a.sh", f"{first}\necho mine  # RAN\n")
    assert bench.watch(command, files=["a.sh"]).further_runs()
    assert bench.last.stderr == "+ echo mine\n"
    bench.check("a.sh", command, is_further_run=True)


def test_the_callers_bash_env_still_runs(bench):
    bench.write("a.sh", "echo $MINE  # RAN\n")
    bench.check("a.sh", "bash a.sh", env={"BASH_ENV": str(bench.write("mine", "MINE=1"))})
    assert bench.last.stdout == "1\n"


NODE = """
    #!/usr/bin/env node
    // 😀😀😀😀😀😀😀😀😀😀😀😀😀😀😀😀😀😀😀😀😀😀😀😀😀😀😀😀 count twice each.
    "use strict";
    function neverCalled() {
      console.log("no");  // MISSED
    }
    const arrow = () => 1;  // MISSED
    [1].forEach((each) => {  // RAN
      console.log(  // RAN
        each,  // RAN
      );  // RAN
    });
    function parse() {
      JSON.parse("{");  // RAN
      console.log("skipped by the exception");  // MISSED
    }
    try {
      try {
        parse();  // RAN
        console.log("skipped too");  // MISSED
      } finally {}
    } catch {
      console.log("caught");  // RAN
    }
    try {
      console.log("sound");  // RAN
      console.log("to its end");  // RAN
    } catch {
      console.log("not caught");  // MISSED
    }
    if (process.argv.length > 5) {  // RAN
      throw new Error("untaken");  // MISSED
    }
    function leave() {
      process.exit(0);  // RAN
      console.log("after exit");  // MISSED
    }
    leave();  // RAN
    console.log("after a call that exits");  // MISSED
"""


@pytest.mark.parametrize("name", ["a.cjs", "a.mjs"])
@pytest.mark.parametrize("saved", ["plain", "windows"])
def test_node(bench, name, saved):
    need("node")
    file = bench.write(name, NODE)
    if saved == "windows":
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().partition(b"\n")[2].replace(b"\n", b"\r\n"))
    bench.check(name, f"node {name}")


@pytest.mark.parametrize(
    ("first", "rest", "handler"), [("JSON.x()", "MISSED", "RAN"), ("Date()", "RAN", "MISSED")]
)
def test_node_after_a_rejection_that_was_handled(bench, first, rest, handler):
    need("node")
    main = f"async function main() {{\n  {first}; // RAN\n  console.log(); // {rest}\n}}\n"
    bench.write("a.js", f"{main}main().catch(() => {{ // RAN\n  console.log(); // {handler}\n}});\n")
    bench.check("a.js", "node a.js")


@pytest.mark.parametrize(
    "ending", ["process.exit(0)", "process.kill(process.pid, 'SIGKILL')", "throw new Error()"]
)
def test_node_after_an_end_in_another_file(bench, ending):
    need("node")
    bench.write("library.js", f"exports.leave = () => {{ {ending} }};")
    bench.write(
        "a.js",
        """
        const { leave } = require("./library.js");
        async function main() {
          for (let n = 0; n < 2; n++) // RAN
            if (n) leave(); // RAN
          console.log("after the end"); // MISSED
          return; // MISSED
          console.log("dead"); // MISSED
        }
        main().catch(console.log); // RAN
        """,
    )
    bench.check("a.js", "sh -c 'node a.js; true'", traces=False)
    assert "debugger" not in bench.last.stderr


def test_typescript_is_seen_through_its_source_map_and_not_without(bench):
    need("node", "tsc")
    types = (
        "interface Shape {\n  sides: number;\n}\ndeclare const process: any;\nenum Kind { A }\nexport {};\n"
    )
    file = bench.write("a.ts", NODE.replace('"use strict";', types.replace("\n", "\n    ")))
    subprocess.run(["tsc", "--sourceMap", "--noCheck", "--outDir", "out", "a.ts"], cwd=bench.root, check=True)
    bench.check("a.ts", "node out/a.js")
    (bench.root / "out/a.js.map").unlink()
    assert "source map" in bench.watch("node out/a.js", files=["a.ts"]).silent[file]


GO = """
    package main

    import "os"

    type shape struct{ sides int }

    func neverCalled() {
        println("no") // MISSED
    }

    func leave() { os.Exit(0) } // RAN

    func main() {
    outer:
        for {
            switch len(os.Args) { // RAN
            case 5:
                panic("untaken") // MISSED
            default:
                break outer // RAN
            }
        }
        defer func() { // RAN
            println("skipped by the exit") // MISSED
        }()
        leave() // RAN
        println("after exit") // MISSED
    }
"""


def test_go(bench):
    need("go")
    bench.write("main.go", GO)
    bench.check("main.go", ".arena/build/a", build="go build -o .arena/build/a main.go")
    assert not bench.last.stderr


def test_go_example_functions(bench):
    need("go")
    bench.write("go.mod", "module a\n")
    bench.write(
        "a_test.go",
        """
        package a

        import "fmt"

        func Example_checked() {
            fmt.Println(1) // RAN
            // Output: 1
        }

        func Example_onlyCompiled() {
            fmt.Println(2) // MISSED
        }
        """,
    )
    bench.check("a_test.go", "go test -vet=off -count=1 .")


RUST = """
    use std::process;

    struct Shape {
        sides: u8,
    }

    fn never_called() {
        println!("no"); // MISSED
    }

    const fn square(side: u8) -> u8 {
        side * side // UNKNOWN
    }
    const AREA: u8 = square(2);

    fn leave() {
        process::exit(0); // RAN
        println!("after exit"); // MISSED
    }

    fn main() {
        let count = std::env::args() // RAN
            .count(); // RAN
        match count { // RAN
            5 => panic!("untaken"), // MISSED
            _ => {
                println!("taken"); // RAN
            }
        }
        leave(); // RAN
        println!("after a call that exits"); // MISSED
    }
"""


@pytest.mark.parametrize(
    ("build", "run"),
    [
        ("rustc -o .arena/build/a src/main.rs", ".arena/build/a"),
        (None, "cargo run --offline --target-dir .arena/build"),
    ],
)
def test_rust(bench, build, run):
    need("cargo", "rustc", "strace")
    bench.write("Cargo.toml", '[package]\nname = "a"\nversion = "0.1.0"\n')
    file = bench.write("src/main.rs", RUST)
    bench.check("src/main.rs", run, build)
    if build:
        subprocess.run([run], cwd=bench.root, env=unwatched_variables([file]), check=True)
    assert not list(bench.root.glob("*.profraw"))


@pytest.mark.slow
def test_rust_after_a_panic_or_an_exit_in_another_file(bench):
    need("cargo", "rustc", "strace")
    bench.write("Cargo.toml", '[package]\nname = "a"\nversion = "0.1.0"\nedition = "2021"\n')
    bench.write("src/lib.rs", "#![no_std]\n#![forbid(unsafe_code)]\npub mod idle;\npub mod leave;\n")
    bench.write("src/idle.rs", "pub fn never() -> u8 {\n    1 // MISSED\n}\n")
    bench.write("src/leave.rs", "extern crate std;\npub fn now() {\n    std::process::exit(0) // RAN\n}\n")
    source = """
        #![deny(warnings)]
        fn fail(text: &str) -> u8 {
            text.parse().unwrap() // RAN
        }
        fn main() {
            let _ = std::panic::catch_unwind(|| { // RAN
                fail(include_str!("../Cargo.toml")); // RAN
                println!("after the panic"); // MISSED
            });
            #[cfg(windows)]
            println!("left out"); // UNKNOWN
            a::leave::now(); // RAN
            println!("after the exit"); // MISSED
        }
    """
    bench.write("examples/b.rs", source)
    run = "cargo run --offline --example b --target-dir .arena/build"
    # Each run finds the build of the one before, which had marks in other files.
    for file in ("examples/b.rs", "src/idle.rs", "src/leave.rs", "examples/b.rs"):
        bench.check(file, run)
        assert "panicked at examples/b.rs:3:18" in bench.last.stderr
    bench.check("examples/b.rs", run)
    assert "Compiling" not in bench.last.stderr


CPP = """
    #include <cstdio>
    #include <cstdlib>

    struct Shape {
        int sides;
    };

    void never_called() {
        puts("no"); // MISSED
    }

    template <class T> T never_used(T value) {
        return value; // MISSED
    }

    constexpr int square(int side) {
        return side * side; // UNKNOWN
    }
    static_assert(square(2) == 4, "");

    int main(int count, char **) {
        auto unused = [] { // RAN
            puts("no"); // MISSED
        };
        for (int i = 0; i < count; i++) { // RAN
            printf("%d", // RAN
                   i); // RAN
        }
        if (count > 5) { // RAN
            int unused = 1; // MISSED
            puts("untaken"); // MISSED
        }
        exit(0); // RAN
        puts("after exit"); // MISSED
    }
"""


@pytest.mark.parametrize(
    "build",
    [
        "g++ -O2 -o .arena/build/a a.cpp",
        "clang++ -o .arena/build/a a.cpp",
        "sh -c '$CXX -c -o .arena/build/a.o a.cpp && $CXX -o .arena/build/a .arena/build/a.o'",
    ],
)
def test_cpp(bench, build):
    need("g++", "gcov", "clang++")
    file = bench.write("a.cpp", CPP)
    bench.check("a.cpp", ".arena/build/a", build, env={"CXX": "g++ -w"})
    before = set(bench.root.rglob("*"))
    subprocess.run([".arena/build/a"], cwd=bench.root, env=unwatched_variables([file]), check=True)
    assert set(bench.root.rglob("*")) == before


def test_a_function_whose_call_gcc_optimised_away_is_not_missed(bench):
    need("gcc", "gcov")
    functions = "".join(f"static int {name}(int n) {{ return n + 1; }}\n" for name in ("called", "never"))
    file = bench.write("a.c", functions + "int main(int count, char **words) {\n  called(count);\n}\n")
    lines = bench.watch("sh -c 'gcc -O2 -o a a.c && ./a'", files=["a.c"]).lines[file]
    assert lines.missed == {2}


def test_clang_after_an_exception(bench):
    need("clang++")
    bench.write(
        "a.cpp",
        """
        void fail() { throw 1; } // RAN
        int work() {
            fail(); // RAN
            return 1; // MISSED
        }
        int main() {
            try { work(); } catch (int) {} // RAN
        }
        """,
    )
    bench.check("a.cpp", "./a", "clang++ -o a a.cpp")


def test_clang_after_an_exit_in_another_file(bench):
    need("clang")
    bench.write("leave.c", "#include <stdlib.h>\nvoid leave(void) { exit(0); }\n")
    bench.write(
        "a.c",
        """
        #include <errno.h>
        #define TWICE(n) for (n = 0; n < 2; n++)
        void leave(void);
        int main(void) {
            int n, sum = errno = 0; // RAN
            TWICE(n) // RAN
                sum++; // RAN
            if (errno || sum != 2) // RAN
                return 1; // MISSED
            else if (sum) again: sum--; // RAN
            if (sum) goto again; // RAN
        #ifdef OTHER
            sum = 0; // UNKNOWN
        #endif
            leave(); // RAN
            return 2; // MISSED
        }
        """,
    )
    bench.check("a.c", "./a", "clang -Wall -Wextra -Werror -O2 -o a a.c leave.c")


def test_the_counters_are_no_race_to_thread_sanitizer(bench):
    need("gcc", "gcov", "setarch")
    bench.write(
        "a.c",
        """
        #include <pthread.h>
        void *work(void *same) { return same; } // RAN
        int main(void) {
            pthread_t other; pthread_create(&other, 0, work, 0); // RAN
            work(0); // RAN
            return pthread_join(other, 0); // RAN
        }
        """,
    )
    bench.check("a.c", "setarch -R ./a", "gcc -fsanitize=thread -o a a.c")


def test_c_leaves_no_notes_or_altered_objects_among_the_sources(bench):
    need("gcc", "gcov")
    bench.write("a.c", "int main(void) {\n    int class = 0; // RAN\n    return class; // RAN\n}\n")
    bench.check("a.c", "./a", "sh -c 'cc -o a a.c && cc -c a.c'")
    assert sorted(path.name for path in bench.root.iterdir()) == [".arena", "a", "a.c", "a.o"]
    subprocess.run(["cc", "-o", "a", "a.o"], cwd=bench.root, check=True)


def test_lcov_from_any_tool(bench):
    bench.write("a.rb", "def never_called\n  puts 1 # MISSED\nend\nputs 2 # RAN\n")
    bench.write(
        "report", "TN:\r\nSF:a.rb\r\nFN:1,never_called\r\nDA:1,1\r\nDA:2,0\r\nDA:4,3,sum\r\nend_of_record\r\n"
    )
    bench.check("a.rb", """sh -c 'cp report "$ARENA_LCOV"'""")
    assert "ARENA_LCOV" in bench.watch("true", files=["a.rb"]).silent[bench.root / "a.rb"]
