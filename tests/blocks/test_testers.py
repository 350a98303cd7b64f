"""Pages that were written for doctest, Sphinx, Sybil, pytest-examples and pytest-markdown-docs."""

import sys
import textwrap

import pytest

from arena.pages.markers import unless_python_is

CONF = 'extensions = ["sphinx.ext.doctest"]\n'
SYBIL = "from sybil import Sybil\nSybil(parsers=[], optionflags=NORMALIZE_WHITESPACE)\n"


def check(site, files):
    """Run with no configuration. A line that ends with `@status` starts a block that must get that status."""
    expected = {}
    for name, text in files.items():
        lines = textwrap.dedent(text).split("\n")
        for index, line in enumerate(lines):
            lines[index], marked, status = line.partition("  @")
            if marked:
                expected[f"{name}:{index + 1}"] = status
        site.write(name, "\n".join(lines))
    done = site.arena("run")
    found = {f"{block['page']}:{block['line']}": block["status"] for block in site.report["blocks"]}
    assert {place: found.get(place) for place in expected} == expected, done.stdout + done.stderr
    return done


def test_each_docstring_has_its_modules_globals_and_a_namespace_of_its_own(site):
    module = '''
        """
        >>> side = 3  @matched
        >>> area(side), __name__
        (9, 'shapes.flat')
        """
        def area(side):
            """Text right above a prompt:
            >>> list(range(3))  @matched
            [0,   1,
             2]

            >>> side  @failed
            3
            """
            def inner():
                """
                >>> never_run()
                """
            return side * side
        class Square:
            def grow(self):
                """
                >>> print("a   b")  @matched
                a b
                """
        if False:
            def elsewhere():
                """
                >>> elsewhere()  @skipped
                """
        '''
    files = {
        "pytest.ini": "[pytest]\ndoctest_optionflags =\n    NORMALIZE_WHITESPACE\naddopts = -q\n",
        "src/shapes/__init__.py": "",
        "src/shapes/flat.py": module,
        "src/shapes/__main__.py": '"""\n>>> 1\n2\n"""\nraise SystemExit(3)\n',
    }
    check(site, files)
    assert len(site.report["blocks"]) == 5


def test_an_edit_to_a_module_reruns_its_docstrings_and_update_mends_them(site):
    module = 'def six():\n    """\n    >>> six()\n    6\n    """\n    return 6\n'
    site.write("numbers_/__init__.py", module)
    site.passes()
    site.replace("numbers_/__init__.py", "return 6", "return 7")
    assert site.arena("run").returncode == 1
    site.passes("--update")
    assert (site.root / "numbers_/__init__.py").read_text() == module.replace("6", "7")


def test_sphinx_runs_each_group_with_its_setup_first_and_its_cleanup_last(site):
    page = """
        .. testcleanup:: *  @ran

           os.remove("notes")

        .. doctest:: a  @matched

           >>> class Point: pass
           >>> Point, rate, open("notes").read()
           (<class 'Point'>, 3, 'x')

        .. doctest:: b  @failed

           >>> Point

        .. doctest:: a, b  @failed

           >>> rate
           3

        .. testsetup:: *  @ran

           with open("notes", "x") as file:
               file.write("x")
           rate = 1

        .. testsetup:: a  @ran

           rate = 3

        .. testcode::  @matched

           print("a   b")

        Some prose.

        And more.

        .. testoutput::
           :options: +NORMALIZE_WHITESPACE

           a b

        .. doctest::  @skipped
           :options: +SKIP

           >>> launch()

        .. doctest::  @skipped
           :skipif: os.name == "posix"

           >>> launch()

        .. doctest::  @failed
           :skipif: os.name != "posix"
           :pyversion: >= 3.8, < 4

           >>> launch()

        .. doctest::  @skipped
           :pyversion: >= 3.99

           >>> launch()

        .. doctest::  @failed
           :skipif: no_such_name

           >>> 1
           1

        >>> int("x")  @failed
        Traceback (most recent call last):
        ValueError: another message

        .. code-block:: python  @parsed

           launch()

        .. code-block:: pycon  @parsed

           >>> launch()
        """
    check(site, {"docs/conf.py": CONF + 'doctest_global_setup = "import os"\n', "docs/index.rst": page})


def test_sphinxs_default_flags_apply_and_a_table_of_ones_own_runs_everything(site):
    page = """
        >>> int("x")  @matched
        Traceback (most recent call last):
        ValueError: another message

        .. doctest::  @failed
           :options: -IGNORE_EXCEPTION_DETAIL

           >>> int("x")
           Traceback (most recent call last):
           ValueError: another message

        .. code-block:: python  @failed

           launch()
        """
    conf = CONF + "doctest_default_flags = doctest.ELLIPSIS | doctest.IGNORE_EXCEPTION_DETAIL\n"
    check(site, {"arena.toml": 'pages = ["*.rst"]\n[[page]]\n', "conf.py": conf, "index.rst": page})


def test_sybils_markers_are_obeyed(site):
    page = """
        <!-- invisible-code-block: python
        rate = 3
        -->

        % invisible-code-block: python
        %
        % tax = 1

        ```pycon  @matched
        >>> print(rate, "  ", tax, __name__)
        3 1 __test__
        ```

        <!-- skip: next -->
        ```pycon  @failed
        >>> launch()
        >>> rate
        4
        ```

        % skip: start "a sketch"

        ```python  @skipped
        launch()
        ```

        # A heading ends nothing

        ```python  @skipped
        launch()
        ```

        <!--- skip: end --->
        <!-- skip: next if(rate == 3, reason="it is three") -->
        ```python  @skipped
        launch()
        ```

        <!-- skip: next if(rate == 4) -->
        ```python  @failed
        launch()
        ```

        <!-- clear-namespace -->
        ```python  @failed
        print(rate)
        ```
        """
    other = """
        .. invisible-code-block: python

           rate = 3

        .. skip: next

        .. code-block:: python  @skipped

           launch()

        >>> rate  @matched
        3
        """
    check(site, {"conftest.py": SYBIL, "README.md": page, "docs/other.rst": other})


@pytest.mark.parametrize(
    ("tester", "shared"),
    [("pytest-examples", "failed"), ("pytest-markdown-docs", "failed"), ("pytest", "ran")],
)
def test_fence_markers_are_always_obeyed_and_namespaces_follow_the_tester(site, tester, shared):
    page = f"""
        ```python  @ran
        rate = abs(3)
        ```

        ```python continuation  @ran
        assert rate == 3
        ```

        ```python  @{shared}
        assert rate == 3
        ```

        ```python notest  @skipped
        launch()
        ```

        ```py {{test="skip" lint="skip"}}  @skipped
        launch()
        ```

        ```py requires="3.99"  @skipped
        launch()
        ```

        ```py requires="3.8"  @failed
        launch()
        ```

        ```py test="xfail - not yet"  @ran
        launch()
        ```
        """
    check(site, {"pyproject.toml": f'[dependency-groups]\ndev = ["{tester}"]\n', "README.md": page})


def test_the_fences_of_docstrings_run_where_the_tester_is_given_the_package(site):
    module = '''
        SIDES = 4
        def area():
            """Compute it.

            Examples:
                ```py  @failed
                print(SIDES)
                ```

            >>> SIDES  @matched
            4
            """
        '''
    tests = "from pytest_examples import find_examples\nfind_examples(str(ROOT / 'docs'), %s skip=False)\n"
    check(site, {"shapes/__init__.py": module, "tests/test_docs.py": tests % "'shapes',"})
    check(site, {"tests/test_docs.py": tests % ""})
    assert [block["status"] for block in site.report["blocks"]] == ["matched"]


def test_a_modules_testsetup_serves_all_its_docstrings_and_pages_import_beside_conftest(site):
    module = '''
        """
        .. testsetup::  @ran

           from support.samples import side
           area = side * side
        """
        def grow():
            """
            >>> area  @matched
            9
            """
        '''
    files = {"docs/conf.py": CONF, "conftest.py": "", "support/samples.py": "side = 3"}
    check(site, {**files, "src/shapes/__init__.py": module})


@pytest.mark.parametrize(("conf", "status"), [("", "matched"), (CONF, "failed")])
def test_a_session_in_a_comment_runs_unless_the_tester_is_sphinx(site, conf, status):
    page = f".. imports\n\n   >>> import math\n\n>>> math.floor(2.5)  @{status}\n2\n"
    check(site, {"docs/conf.py": conf, "docs/index.rst": page})


@pytest.mark.parametrize(("call", "status"), [("lint", "failed"), ("run", "compiled")])
def test_where_the_tester_lints_a_name_must_be_defined_even_if_it_is_never_reached(site, call, status):
    page = f"""
        ```py  @{status}
        import math
        def area(radius):
            return math.pi * square(radius)
        ```

        ```py lint="skip"  @compiled
        import math
        def area(radius):
            return math.pi * square(radius)
        ```

        ```py  @compiled
        import math
        class Circle:
            def area(self, radii):
                global total
                total = sum(square(radius) for radius in radii)
                return __class__, __file__, total, Circle
        def square(side):
            return math.pow(side, 2)
        ```
        """
    check(
        site,
        {"tests/test_docs.py": f"import pytest_examples\neval_example.{call}(example)", "README.md": page},
    )


def test_our_marker_takes_a_condition_in_any_letter_case(site):
    page = """
        <!-- Arena: Skip IF(sys.version_info > (3,)) it needs Python 2 -->
        ```sh  @skipped
        false
        ```

        <!-- arena: skip if(sys.platform == "plan9"): not there -->
        ```python  @failed
        launch()
        ```

        <!-- arena: skip if you have no GPU -->
        ```python  @skipped
        launch()
        ```
        """
    check(site, {"README.md": page})
    assert "it needs Python 2" in site.report["blocks"][0]["reason"]


@pytest.mark.parametrize(
    "marker",
    [
        "<!-- skip: nxt -->\n```python",
        "<!-- skip: end -->\n```python",
        "<!-- skip-next -->\n```python",
        "<!-- skip: next when(windows) -->\n```python",
        "<!-- arena: skip if(1 +) why -->\n```python",
        "<!-- invisible-code-block -->\n```python",
        "<!-- invisible_code_block: python\nrate = 3\n-->\n```python",
        '```python test="skp"',
        '```python requires="pandas"',
        "```{doctest}\n:options: SKIP",
    ],
)
def test_a_marker_that_is_not_understood_is_reported(site, marker):
    site.write("README.md", f"{marker}\nprint(1)\n```\n")
    assert "README.md:1: warning: this marker steers nothing: expected " in site.arena("blocks").stderr


@pytest.mark.parametrize(
    ("specifier", "is_met"),
    [
        (">= 3.8", True),
        ("> 3", True),
        ("== 3.*", True),
        ("!= 3.*", False),
        ("~= 3.1", True),
        ("<= 3.8", False),
    ],
)
def test_a_version_specifier_becomes_a_condition(specifier, is_met):
    assert eval(unless_python_is(specifier), {"sys": sys}) != is_met
