"""Read the explanation of each code from its docstring, for `arena explain` and the generated reference."""

import ast
import inspect
import itertools

from arena.codes import Code


def read_explanations() -> dict[Code, list[str]]:
    """Return each code's paragraphs, unwrapped. The first gives its meaning.

    Python does not keep the docstring of an enum's member, so they are read from the source.
    """
    [definition] = ast.parse(inspect.getsource(Code)).body
    assert isinstance(definition, ast.ClassDef)
    explanations = {}
    for statement, following in itertools.pairwise(definition.body):
        match statement, following:
            case ast.Assign(value=ast.Constant(str(value))), ast.Expr(ast.Constant(str(docstring))):
                paragraphs = inspect.cleandoc(docstring).split("\n\n")
                explanations[Code(value)] = [" ".join(paragraph.split()) for paragraph in paragraphs]
    return explanations
