from arena.adopt.reference import reference
from arena.cli import main
from arena.codes import Code
from arena.explanations import read_explanations


def test_every_code_has_a_meaning_and_a_fix_in_the_command_and_in_the_reference(capsys):
    explanations, page = read_explanations(), reference()
    assert list(explanations) == list(Code)
    for code, (meaning, *_, fix) in explanations.items():
        assert (meaning[-1], fix[:5]) == (".", "Fix: "), code
        assert main(["explain", code]) == 0
        printed = " ".join(capsys.readouterr().out.split())
        assert printed.startswith(f"{code}: {meaning}")
        assert printed.endswith(fix)
        assert f"### `{code}`\n\n{meaning}" in page


def test_codes_are_listed_and_a_misspelt_one_gets_a_suggestion(capsys):
    assert main(["explain"]) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == sorted(Code)
    assert main(["explain", "fail-open"]) == 2
    assert capsys.readouterr().err == 'unknown code "fail-open". Did you mean "fails-open"?\n'
