"""This module recognises the parts of printed text that are likely to differ in another run."""

import re
import time

from arena.regex import Regex

_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_VOLATILE = Regex(
    r"\b0x[0-9a-fA-F]{6,}\b"
    r"|\b\d{4}[-/]\d\d[-/]\d\d"
    r"|(?<!\d)\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?"
    rf"|\b(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? +)?(?:\d\d? {_MONTH}|{_MONTH} +\d\d?\b)(?:,? \d{{4}})?"
    r"|\b(?:date|datetime)\(\d{4}(?:, \d+)+"
    r"|\b[12]\d{9}(?:\d{3}){0,3}(?:\.\d+)?\b"
)
PRIVATE_DIRECTORY = Regex(r"(?:/[\w.-]+){0,8}/arena-[0-9a-f]{8}\b(?:/page/(home|work)/)?")
"""This matches the directory of a lend, which has another name in each run."""
_EPOCH = Regex(r"\b(\d{10})(?:\d{3}){0,3}\b")
_SECONDS_A_DAY = 86400
_SECONDS_A_RUN = 300


def mask_volatile(text: str) -> str:
    """Replace dates, times of day and memory addresses with "…".

    They are recognised by their form, because two runs in a row do not show that a date varies.
    """
    return _VOLATILE.sub("…", as_a_reader_sees(text))


def as_a_reader_sees(text: str) -> str:
    """Rewrite the paths in a page's private directories as a reader would see them: `~/…`, or relative."""
    if "/arena-" not in text:
        return text
    return PRIVATE_DIRECTORY.sub(lambda found: {"home": "~/", "work": ""}.get(found[1], "…"), text)


def shows_the_clock(text: str, now: float) -> bool:
    """Return whether `text` holds today's date or the current time, locally or in UTC."""
    if any(abs(int(seconds) - now) < _SECONDS_A_DAY for seconds in _EPOCH.findall(text)):
        return True
    spellings = set()
    for convert in (time.localtime, time.gmtime):
        for form in ("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%m/%d/%y", "%d %b %Y", "%b %e ", "%Y, %-m, %-d"):
            spellings.add(time.strftime(form, convert(now)))
        for seconds_ago in range(0, _SECONDS_A_RUN, 60):
            spellings.add(time.strftime("%H:%M", convert(now - seconds_ago)))
    return any(re.search(rf"(?<![\d:]){re.escape(spelling)}", text) for spelling in spellings)
