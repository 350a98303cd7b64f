from pathlib import Path

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from arena.gates.races import model, report
from arena.gates.races.excuses import Excuses
from arena.gates.races.lanes.py_async import syntax
from arena.gates.races.model import (
    Defect,
    DefectSide,
    Execution,
    Frame,
    Function,
    Gap,
    LaneError,
    LaneOutcome,
    ParsedFile,
    RaceVerdict,
    Touched,
    distinct,
)

FILE = Path("/project/a.go")
RACE = Defect("data-race", "unordered", (DefectSide("write", FILE, 3), DefectSide("previous read", FILE, 7)))
GOOD = Execution(runs=1, parallelism=2)


def excuses(source, file=FILE):
    return Excuses({file: source}, is_test=lambda file: "test" in file.name, parse=None)


@given(error=st.booleans(), dead=st.booleans(), defect=st.booleans(), gap=st.booleans())
def test_the_gravest_finding_decides(error, dead, defect, gap):
    execution = attrs.evolve(GOOD, error=LaneError("x") if error else None, defects=(RACE,) * defect)
    outcome = LaneOutcome(lane="x", execution=execution, dead="x" * dead, gaps=(Gap(file=FILE),) * gap)
    ranked = [
        (error, "error"),
        (dead, "lane-dead"),
        (defect, "defect"),
        (gap, "insufficient"),
        (True, "clean"),
    ]
    assert model.decide(outcome) == next(name for holds, name in ranked if holds)


@pytest.mark.parametrize(
    ("outcome", "reason"),
    [
        (LaneOutcome(lane="x"), "nothing ran under the detector"),
        (
            LaneOutcome(lane="x", execution=Execution(runs=40, parallelism=1)),
            "40 runs at 1-way parallelism, where 2-way is the least that can show a race",
        ),
        (LaneOutcome(lane="x", execution=GOOD, lent=True), "no run sent a command to the lent server"),
    ],
)
def test_no_evidence_is_no_pass(outcome, reason):
    assert (model.decide(outcome), report.reason(outcome, FILE.parent)) == (RaceVerdict.INSUFFICIENT, reason)


def test_the_worst_lane_decides():
    assert (
        model.worst([RaceVerdict.CLEAN, RaceVerdict.DEFECT, RaceVerdict.INSUFFICIENT]) is RaceVerdict.DEFECT
    )
    assert model.worst([RaceVerdict.DEFECT, RaceVerdict.ERROR, RaceVerdict.LANE_DEAD]) is RaceVerdict.ERROR


def test_a_defect_is_told_once_whichever_access_came_first():
    mirrored = attrs.evolve(
        RACE, accesses=(DefectSide("read", FILE, 7), DefectSide("previous write", FILE, 3))
    )
    other = attrs.evolve(RACE, accesses=(DefectSide("read", FILE, 8), DefectSide("previous write", FILE, 3)))
    assert distinct([RACE, mirrored, other, RACE]) == (attrs.evolve(RACE, seen=3), other)


@pytest.mark.parametrize(
    ("comments", "excused"),
    [
        ({5: "// concurrency-ok: guarded by the caller"}, True),
        ({4: "# concurrency-ok: 仅在启动时"}, True),
        ({3: "// concurrency-ok: too far above"}, False),
        ({6: "// concurrency-ok: below"}, False),
        ({5: "// concurrency-ok:"}, False),
        ({5: "/* concurrency-ok:  */"}, False),
        ({5: "// concurrency-ok"}, False),
        ({4: "// concurrency-ok:\n", 5: "// words of another comment"}, False),
        ({5: "// not-concurrency-ok: no"}, False),
    ],
)
def test_an_excuse_needs_its_place_and_a_reason(comments, excused):
    finding = Defect("rule", "broken", (DefectSide("here", FILE, 5),), lint=True)
    source = ParsedFile((), (finding,), comments)
    assert list(excuses(source).findings(Touched(FILE))) == [finding] * (not excused)


FUNCTIONS = (Function("ran", 1, 5), Function("idle", 10, 15), Function("spawner", 20, 25, spawns=True))


@pytest.mark.parametrize(
    ("touched", "missed"),
    [
        (Touched(FILE), ["spawner"]),
        (Touched(FILE, ((2, 3),)), []),
        (Touched(FILE, ((7, 8),)), []),
        (Touched(FILE, ((15, 20),)), ["idle", "spawner"]),
        (Touched(FILE, (), cuts=(12,)), ["idle"]),
        (Touched(FILE, (), cuts=(9, 15)), []),
    ],
)
def test_a_function_must_run_if_it_was_edited_or_is_new_and_spawns(touched, missed):
    ran = Execution(entered=frozenset({(FILE, 1)}))
    assert [gap.function.name for gap in excuses(ParsedFile(FUNCTIONS)).gaps(touched, ran)] == missed


def test_a_file_of_which_nothing_ran_is_one_gap():
    assert list(excuses(ParsedFile(FUNCTIONS)).gaps(Touched(FILE, ((7, 7),)), GOOD, "why")) == [
        Gap(file=FILE, why="why")
    ]
    assert list(excuses(ParsedFile()).gaps(Touched(FILE), GOOD)) == []


def test_a_function_can_be_excused_from_running():
    source = ParsedFile(FUNCTIONS, comments={19: "// concurrency-ok: needs a cluster"})
    assert list(excuses(source).gaps(Touched(FILE), Execution(entered=frozenset({(FILE, 1)})))) == []


def test_a_programs_output_cannot_steer_the_terminal():
    outcome = LaneOutcome(
        lane="x", execution=Execution(error=LaneError("bad\x1b[2J\nline", "\x1b]0;title\x07"))
    )
    assert report.text(outcome, FILE.parent) == "x: error: bad\\x1b[2J\\nline\n  | \\x1b]0;title\\x07\n"


@pytest.mark.parametrize(
    ("name", "text", "lifted"),
    [
        ("test.py", "def f():\n a()\n b()  # concurrency-ok: why", True),
        ("test.py", "def f():\n # concurrency-ok: why\n b()", True),
        ("test.py", "def f():  # concurrency-ok: why\n a()\n b()", True),
        ("test.py", "def f():\n a()  # concurrency-ok: why\n b()", False),
        ("code.py", "def f():\n a()\n b()  # concurrency-ok: why", False),
    ],
)
def test_only_a_test_excuses_what_was_detected_and_an_unused_excuse_is_stale(tmp_path, name, text, lifted):
    (file := tmp_path / name).write_text(text)
    judge = excuses(syntax.read(file), file)
    leak = Defect("leak", "left", (DefectSide("starts", FILE, 9, stack=(Frame(FILE, 9), Frame(file, 3))),))
    assert judge.lifts(leak) is lifted
    ran = Execution(entered=frozenset({(file, 1)}))
    assert [each.reason for each in judge.used()] == ["why"] * lifted
    assert [each.reason for each in judge.stale([Touched(file)], ran)] == ["why"] * (not lifted)


def test_an_excuse_in_a_test_that_did_not_run_is_not_called_stale(tmp_path):
    (file := tmp_path / "test.py").write_text("def f():\n a()\n b()  # concurrency-ok: why")
    assert list(excuses(syntax.read(file), file).stale([Touched(file)], GOOD)) == []
