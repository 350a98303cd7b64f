"""Identify each distribution that is installed in a `site-packages` directory by its RECORD file."""

import csv
import json
import os
import re
from urllib.parse import unquote, urlsplit

from arena.memo import ABSENT, Memo, signature
from arena.text import digest

_SITE = re.compile(r"(.*?/(?:site|dist)-packages)(?:/|$)")
# These rows of a RECORD depend on the installer and on where the environment is.
_LOCAL_ROW = re.compile(
    r"\.\./|.*\.pyc$|.*\.dist-info/(INSTALLER|REQUESTED|RECORD|direct_url\.json|uv_\w+\.json)$"
)


def site_directory_of(path: str) -> str | None:
    """Return the `site-packages` directory that is or holds `path`."""
    if "-packages" not in path:
        return None
    found = _SITE.match(path)
    return found[1] if found else None


class SiteDirectory:
    """A site directory is one `site-packages` as it is now. What is read from it is remembered by stat."""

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
        self._owners: dict[str, list[str]] | None = None

    def records_of(self, name: str) -> list[str]:
        """Return the paths of the RECORD files of a distribution. There is one, unless it is damaged."""
        return self._records.get(name, [])

    def owners_of(self, file: str) -> list[str]:
        """Return the distributions that installed the top-level module or package that holds `file`."""
        if self._owners is None:
            self._owners = self._memo.get_signed(f"owners {self._path}", self._signed) or self._find_owners()
        top_level = file[len(self._path) + 1 :].partition("/")[0]
        return self._owners.get(top_level, [])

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

    def _find_owners(self) -> dict[str, list[str]]:
        owners: dict[str, list[str]] = {}
        for name, records in self._records.items():
            top_levels = set()
            for record in records:
                for row in _read_record(record):
                    top_levels.add(row[0].partition("/")[0])
            for top_level in top_levels:
                owners.setdefault(top_level, []).append(name)
        self._memo.put_signed(f"owners {self._path}", self._signed, owners)
        return owners


def _read_record(path: str) -> list[list[str]]:
    try:
        with open(path, newline="", errors="surrogateescape") as file:
            return [row for row in csv.reader(file) if row]
    except (OSError, csv.Error):
        return []
