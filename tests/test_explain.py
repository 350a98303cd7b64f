from arena.adopt.reference import reference
from arena.cli import main
from arena.codes import Code
from arena.explanations import read_explanations, read_topics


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


def test_every_topic_is_printed_whole_and_is_in_the_reference(capsys):
    topics, page = read_topics(), reference()
    assert not topics.keys() & set(Code)
    for name, paragraphs in topics.items():
        assert main(["explain", name]) == 0
        text = "\n\n".join(paragraphs)
        assert capsys.readouterr().out.split() == [f"{name}:", *text.split()]
        assert f"### `{name}`\n\n{text}\n" in page


def test_a_topic_keeps_its_list_and_leaves_out_the_rest_of_the_docstring():
    summary, _, _, items = read_topics()["merge"]
    assert summary == "When `arena merge` fails."
    assert [line[:2] for line in items.splitlines()] == ["- "] * 4


def test_codes_and_topics_are_listed_and_a_misspelt_one_gets_a_suggestion(capsys):
    assert main(["explain"]) == 0
    names = [line.split()[0] for line in capsys.readouterr().out.splitlines() if line]
    assert names == ["Codes:", *sorted(Code), "Topics:", *read_topics()]
    assert main(["explain", "fail-open"]) == 2
    assert capsys.readouterr().err == 'unknown code or topic "fail-open". Did you mean "fails-open"?\n'
