"""What the edited cases did on each build, as it is stored in `reports/rules/edits.json`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from packaging.version import Version

from torchmatrix.corpus.rules.format import Edit, Rule
from torchmatrix.errors import BadRequest
from torchmatrix.files import shipped, short_hash, write_atomically
from torchmatrix.probe.cases import Case, read_cases
from torchmatrix.probe.observation import Observation

EVIDENCE_FILE = "rules/edits.json"  # in reports/
FORM_FILES = "*/*_forms.py"  # in each area, beside the cases of the same stem


class Stretch(msgspec.Struct):
    """One observation, and the releases that made it."""

    on: str
    seen: dict[str, Any]


class Evidence(msgspec.Struct):
    """A program goes by the digest of its code."""

    builds: dict[str, str] = {}  # the one that stands for each release
    # By `edit_key` and the id of a case, the digests of the case and of what the edit makes of it.
    edits: dict[str, dict[str, tuple[str, str]]] = {}
    runs: dict[str, list[Stretch]] = {}

    def seen_by_release(self, digest: str) -> dict[str, Observation]:
        runs: Any = self.runs.get(digest, [])
        return {release: one.seen for one in runs for release in one.on.split()}

    def store(self, digest: str, seen: Mapping[str, Observation]) -> None:
        releases: dict[str, list[str]] = {}
        for release in sorted(seen, key=Version):
            releases.setdefault(json.dumps(seen[release]), []).append(release)
        self.runs[digest] = [Stretch(" ".join(on), json.loads(one)) for one, on in releases.items()]


def edit_key(rule: Rule, edit: Edit) -> str:
    """It changes with all that decides what the edit writes, and not with its words."""
    code = msgspec.structs.replace(edit, price="", risk="", on_possible=False)
    return f"{rule.cause} {short_hash(msgspec.json.encode([rule.match, code]))}"


def read_forms() -> list[Case]:
    return [case for path in sorted(shipped("cases").glob(FORM_FILES)) for case in read_cases(path)]


def read_evidence(folder: Path) -> Evidence:
    path = folder / EVIDENCE_FILE
    try:
        return (
            msgspec.json.decode(path.read_bytes(), type=Evidence) if path.exists() else Evidence()
        )
    except (OSError, msgspec.DecodeError) as error:
        raise BadRequest(f"{path} cannot be read: {error}; restore it, or measure again") from None


def write_evidence(evidence: Evidence, folder: Path) -> None:
    """One line for each entry, so that a new measurement makes a short diff."""

    def table(name: str, rows: Mapping[str, object]) -> bytes:
        lines = (msgspec.json.encode({key: rows[key]})[1:-1] for key in sorted(rows))
        return b'"%s": {\n%s\n}' % (name.encode(), b",\n".join(lines))

    tables = (table(name, getattr(evidence, name)) for name in evidence.__struct_fields__)
    write_atomically(folder / EVIDENCE_FILE, b"{\n%s\n}\n" % b",\n".join(tables))
