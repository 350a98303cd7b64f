import os
import subprocess
from pathlib import Path

import pytest

from arena.gates.races import tsan
from arena.gates.races.model import DefectSide, LaneError
from tests.toolchains import missing, need

pytestmark = pytest.mark.slow

PROJECT = Path("/project")
REPORT = """==================
WARNING: DATA RACE
Write at 0x00c000012340 by goroutine 8:
  runtime.mapassign()
      /go/src/runtime/map.go:10 +0x0
  example.(*Set).Add()
      /project/set.go:12 +0x44

Previous read at 0x00c000012340 by goroutine 9:
  [failed to restore the stack]

Goroutine 8 (running) created at:
  example.TestSet()
      /project/set_test.go:5 +0x1
==================
"""


def test_an_access_is_placed_in_the_projects_own_code_and_a_lost_stack_is_no_error():
    (defect,) = tsan.parse(REPORT, PROJECT)
    assert defect.accesses == (
        DefectSide("write", PROJECT / "set.go", 12, "example.(*Set).Add"),
        DefectSide("previous read", None, 0),
    )


def test_an_access_with_no_frame_of_the_project_is_placed_where_its_goroutine_began():
    (defect,) = tsan.parse(REPORT.replace("goroutine 9", "goroutine 8"), PROJECT)
    began = DefectSide(
        "previous read by the goroutine started", PROJECT / "set_test.go", 5, "example.TestSet"
    )
    assert defect.accesses[1] == began


@pytest.mark.parametrize("log", [REPORT[:-20], REPORT.replace("Previous read", "Something new")])
def test_a_report_that_cannot_be_read_is_an_error_and_not_silence(log):
    with pytest.raises(LaneError, match="could not be parsed"):
        list(tsan.parse(log, PROJECT))


def test_the_parser_finds_every_race_in_gos_own_test_data_and_no_other(tmp_path):
    go = need("go")
    goroot = subprocess.run([go, "env", "GOROOT"], check=True, capture_output=True, text=True).stdout.strip()
    data = Path(goroot, "src/runtime/race/testdata").resolve()
    if not data.is_dir():
        missing("Go's race test data")
    # With the lane's experiment, the standard library is built once for both.
    env = {**os.environ, "GOEXPERIMENT": "goroutineleakprofile", "CGO_ENABLED": "1", "CC": need("gcc")}
    build = [go, "test", "-race", "-vet=off", "-c", "-o", tmp_path / "tests", *sorted(data.glob("*_test.go"))]
    subprocess.run(build, cwd=data, env=env, check=True)
    # As Go's own driver runs them: on one CPU, and with reports that look alike all printed.
    env |= {"GOMAXPROCS": "1", "GORACE": "suppress_equal_stacks=0 suppress_equal_addresses=0"}
    run = [tmp_path / "tests", "-test.v"]
    log = subprocess.run(
        run, cwd=data, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ).stdout

    sections = {section.split()[0]: section for section in log.split("=== RUN   ")[1:]}
    parsed = {name: list(tsan.parse(section, data)) for name, section in sections.items()}
    assert {name: len(defects) for name, defects in parsed.items()} == {
        name: section.count("WARNING: DATA RACE") for name, section in sections.items()
    }
    # The testing package asks the detector itself, and not its text.
    racy = {name for name, defects in parsed.items() if defects}
    assert racy == {name for name, section in sections.items() if "race detected during execution" in section}
    clean = {name for name in sections if name.startswith("TestNoRace")}
    assert not racy & clean
    assert len(racy) > 200
    assert len(clean) > 100
    for defect in (defect for defects in parsed.values() for defect in defects):
        assert len(defect.accesses) == 2
        assert all(access.file and access.line for access in defect.accesses)
        assert any(access.file.parent == data for access in defect.accesses)
    print(
        f"{len(sections)} tests, {len(clean)} clean; {sum(map(len, parsed.values()))} reports in {len(racy)}"
    )
