"""A stop signal ends a command whatever the main thread is doing, and ends it once."""

import signal
import subprocess
import sys
import textwrap

import pytest

from arena.interrupts import interruptible

PROGRAM = """\
import signal, sys, threading, time
from arena.interrupts import interruptible

def interrupt(*_):
    signal.raise_signal({number})

try:
    with interruptible():
{body}
        print("went on")
except KeyboardInterrupt:
    interrupt()
    print("interrupted")
"""

SITUATIONS = {
    "plain": "interrupt()",
    "in a finalizer": """
        type("Dropped", (), {"__del__": interrupt})()
        time.sleep(60)
    """,
    "while a class is created": """
        class Owner:
            field = type("Field", (), {"__set_name__": interrupt})()
    """,
    "unseen by a waiting main thread": """
        threading.Timer(0.1, interrupt).start()
        threading.Event().wait(60)
    """,
}


def printed_by(body, number=signal.SIGINT, **options):
    program = PROGRAM.format(number=int(number), body=textwrap.indent(textwrap.dedent(body), " " * 8))
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, timeout=30, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("situation", SITUATIONS)
def test_a_stop_signal_ends_the_block(situation, number):
    assert printed_by(SITUATIONS[situation], number) == ["interrupted"]


def test_neither_a_second_signal_nor_a_reminder_cuts_the_clean_up_off():
    body = """
        try:
            interrupt()
        finally:
            try:
                raise OSError
            except OSError:
                interrupt()
            time.sleep(0.5)
            print("cleaned up")
    """
    assert printed_by(body) == ["cleaned up", "interrupted"]


def test_code_that_catches_the_interrupt_on_purpose_goes_on():
    body = """
        try:
            interrupt()
        except KeyboardInterrupt:
            pass
        time.sleep(0.5)
    """
    assert printed_by(body) == ["went on"]


def test_another_signal_does_not_end_the_block():
    body = """
        signal.signal(signal.SIGUSR1, lambda *_: None)
        signal.raise_signal(signal.SIGUSR1)
        time.sleep(0.5)
    """
    assert printed_by(body) == ["went on"]


def test_a_background_job_goes_on_ignoring_ctrl_c():
    def ignore_ctrl_c():
        signal.signal(signal.SIGINT, signal.SIG_IGN)

    assert printed_by("interrupt()", preexec_fn=ignore_ctrl_c) == ["went on"]


def test_an_error_passes_through_and_the_callers_handlers_come_back():
    before = list(map(signal.getsignal, signal.valid_signals()))
    with pytest.raises(ZeroDivisionError), interruptible():
        raise ZeroDivisionError
    assert list(map(signal.getsignal, signal.valid_signals())) == before
