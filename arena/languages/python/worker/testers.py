"""This module notices when a test runner that a block calls only prints or returns its failures."""

from __future__ import annotations

from .patching import wrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .page import RunningPage
    from .patching import ImportWatcher

# Exit code 5, which says that there are no tests, is no failure: the page's directory starts out empty.
_PYTEST_FAILURES = {
    1: "found failing tests",
    2: "could not collect or finish its tests",
    3: "had an internal error",
    4: "was given a wrong argument",
}


def watch_test_runners(page: RunningPage, imports: ImportWatcher) -> None:
    """Charge each failed run to its block. The message is in the runner's words, so a page can show it."""

    def run_unittest(run: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        result = run(*args, **kwargs)
        if page.is_caller("unittest") and (result.failures or result.errors):
            counts = {"failures": len(result.failures), "errors": len(result.errors)}
            summary = ", ".join(f"{name}={count}" for name, count in counts.items() if count)
            _, trace = [*result.failures, *result.errors][0]
            page.charge_message(page.find_origin(), f"FAILED ({summary})", trace)
        return result

    def run_doctest(run: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        result = run(*args, **kwargs)
        if page.is_caller() and result.failed:
            detail = f"{result.failed} of its {result.attempted} doctest examples failed."
            page.charge_message(page.find_origin(), "***Test Failed***", detail)
        return result

    def run_pytest(run: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if args and isinstance(args[0], list) and page.by_filename.keys() & map(str, args[0]):
            # A block's file is hidden, and pytest's usual mode cannot import a name that starts with a dot.
            args = (["--import-mode=importlib", *args[0]], *args[1:])
        exit_code = run(*args, **kwargs)
        if page.is_caller() and exit_code in _PYTEST_FAILURES:
            page.charge_message(page.find_origin(), f"pytest.main() {_PYTEST_FAILURES[exit_code]}", "")
        return exit_code

    def watch_doctest(module: Any) -> None:
        wrap(module, "testmod", run_doctest)
        wrap(module, "testfile", run_doctest)

    imports.on_import("unittest.runner", lambda module: wrap(module.TextTestRunner, "run", run_unittest))
    imports.on_import("doctest", watch_doctest)
    imports.on_import("pytest", lambda module: wrap(module, "main", run_pytest))
