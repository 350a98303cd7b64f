"""This module identifies each distribution in a `site-packages` directory by its RECORD file."""

import csv
import json
import os
from functools import cached_property
from urllib.parse import unquote, urlsplit

from arena.memo import ABSENT, Memo, signature
from arena.regex import Regex
from arena.text import digest

_SITE = Regex(r"(.*?/(?:site|dist)-packages)(?:/|$)")
# These rows of a RECORD depend on the installer and on where the environment is.
_LOCAL_ROW = Regex(
    r"\.\./|.*\.pyc$|.*\.dist-info/(INSTALLER|REQUESTED|RECORD|direct_url\.json|uv_\w+\.json)$"
)


def site_directory_of(path: str) -> str | None:
    """Return the `site-packages` directory that is or holds `path`."""
    if "-packages" not in path:
        return None
    found = _SITE.match(path)
    return found[1] if found else None


class SiteDirectory:
    """A site directory is one `site-packages` as it is now. Data read from it is cached by stat signature."""

    def __init__(self, path: str, memo: Memo) -> None:
        self._path = path
        self._memo = memo
        self._signed = signature(path)
        self._records: dict[str, list[str]] = {}
        try:
            entries = sorted(os.listdir(path))
        except OSError:
            entries = []
        for entry in entries:
            if entry.endswith(".dist-info"):
                name = entry.partition("-")[0].lower().replace(".", "_")
                self._records.setdefault(name, []).append(f"{path}/{entry}/RECORD")

    def records_of(self, name: str) -> list[str]:
        """Return the paths of a distribution's RECORD files. An undamaged installation has exactly one."""
        return self._records.get(name, [])

    def owners_of(self, file: str) -> list[str]:
        """Return the distributions that installed the top-level module or package that holds `file`."""
        top_level = file[len(self._path) + 1 :].partition("/")[0]
        entry = f"owners {self._path}/{top_level}"
        owners: list[str] | None = self._memo.get_signed(entry, self._signed)
        if owners is None:
            owners = self._find_owners(top_level)
            self._memo.put_signed(entry, self._signed, owners)
        return owners

    def fingerprint(self, name: str) -> str:
        """Return a digest of what a distribution installed, which is the same on every machine."""
        fingerprints = []
        for record in self.records_of(name):
            signed = signature(record)
            fingerprint = self._memo.get_signed(record, signed)
            if not isinstance(fingerprint, str):
                rows = [",".join(row[:2]) for row in _read_record(record) if not _LOCAL_ROW.match(row[0])]
                fingerprint = "sha256:" + digest("\n".join(sorted(rows)))
                self._memo.put_signed(record, signed, fingerprint)
            fingerprints.append(fingerprint)
        return " ".join(fingerprints) or ABSENT

    def editable_source(self, name: str) -> str | None:
        """Return the directory from which an editable distribution's sources are imported."""
        for record in self.records_of(name):
            try:
                with open(os.path.join(os.path.dirname(record), "direct_url.json"), "rb") as file:
                    origin = json.load(file)
                if origin["dir_info"]["editable"]:
                    return unquote(urlsplit(str(origin["url"])).path)
            except (OSError, ValueError, LookupError, TypeError):
                continue
        return None

    def _find_owners(self, top_level: str) -> list[str]:
        # A row of a RECORD starts with a path, which is in quotes if it has a comma.
        starts = (f"\n{top_level}/", f"\n{top_level},", f'\n"{top_level}/', f'\n"{top_level}",')
        owners = []
        for name, text in self._texts.items():
            if any(start in text for start in starts):
                owners.append(name)
        return owners

    @cached_property
    def _texts(self) -> dict[str, str]:
        """This maps each distribution to the rows of its RECORD files, with a line break before each."""
        return {name: "\n".join(["", *map(_read_text, records)]) for name, records in self._records.items()}


def _read_record(path: str) -> list[list[str]]:
    try:
        return [row for row in csv.reader(_read_text(path).split("\n")) if row]
    except csv.Error:
        return []


def _read_text(path: str) -> str:
    try:
        with open(path, errors="surrogateescape") as file:
            return file.read()
    except OSError:
        return ""
