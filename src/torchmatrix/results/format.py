"""A file holds what was observed on one build and device: see docs/reference/results.md."""

import contextlib
import functools
from pathlib import Path
from typing import Any, Literal

import msgspec

from torchmatrix.builds.build import Build
from torchmatrix.errors import BadRequest
from torchmatrix.probe.observation import Observation, is_measured
from torchmatrix.text import decode

FORMAT = 1
_LARGEST_FILE = 50 * 10**6
_DEEPEST_VALUE = 32
_OPENING, _CLOSING = b',\n "cases": {\n', b"\n }\n}\n"

Device = Literal["cpu", "cuda"]


class Results(msgspec.Struct, omit_defaults=True, kw_only=True, eq=False):
    """What was observed on one build and one device."""

    build: Build
    device: Device
    device_name: str | None = None
    processor: str | None = None  # the CPU's maker and vector level, for the newest observation
    python_version: str | None = None
    packages: dict[str, str] = {}
    measured: str | None = None  # the date of the newest observation
    not_measured: str | None = None  # why the cases that are missing below are missing
    has_no_kernel: bool = False  # the reason is that the build cannot run on this card
    cases: dict[str, Observation] = {}

    @property
    def file_name(self) -> str:
        return f"{self.build.name}-on-{self.device}.json"

    @property
    def has_measurements(self) -> bool:
        return any(map(is_measured, self.cases.values()))

    @property
    def title(self) -> str:
        return f"{self.build}{' on the GPU' if self.device == 'cuda' else ''}"

    @property
    def label(self) -> str:
        """What ran where, such as "cu126 wheel, on CPU", which must not read as a GPU result."""
        noun = "wheel" if (self.build.file or "").endswith(".whl") else "build"
        return f"{self.build.flavor} {noun}, on {'CPU' if self.device == 'cpu' else 'GPU'}"


class _Header(msgspec.Struct):
    """The one field that every version of the format has."""

    format: int


_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_CELL = msgspec.json.Decoder(Observation)


def encode_results(results: Results) -> bytes:
    """The file's bytes: a line for each case, in a fixed order, so that git diffs are readable."""
    fields = {"format": FORMAT, **msgspec.to_builtins(results)}
    cases = sorted(fields.pop("cases", {}).items())
    head = "".join(f" {_line(name, value)},\n" for name, value in fields.items())
    body = ",\n".join(f"  {_line(name, _in_order(cell))}" for name, cell in cases)
    return f'{{\n{head} "cases": {{\n{body}\n }}\n}}\n'.encode()


def read_results(path: Path) -> Results:
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise ValueError(f"it is over {_LARGEST_FILE // 10**6} MB")
        content, known = _split_off_cases(path.read_bytes())
        fields = _FIELDS.decode(decode(content))
        cases = fields.pop("cases", b"{}")
        head = msgspec.json.encode(fields)
        version = msgspec.json.decode(head, type=_Header).format
        if version > FORMAT:
            raise BadRequest(
                f"{path} has format {version}, newer than this torchmatrix's {FORMAT}; upgrade it"
            )
        if version < 1:
            raise ValueError(f"there is no format {version}")
        results, cells = msgspec.json.decode(head, type=Results), _FIELDS.decode(cases)
        results.cases = known or {name: _read_cell(name, bytes(it)) for name, it in cells.items()}
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise BadRequest(
            f"{path} is not a valid results file ({cause}); move it away, or measure it again"
        ) from None
    return results


class _Lines(dict[bytes, tuple[str, Observation]]):
    """The case and the observation on each line that has been read."""

    def __missing__(self, line: bytes) -> tuple[str, Observation]:
        ((name, cell),) = _FIELDS.decode(b"{%s}" % line).items()
        return self.setdefault(line, (name, _read_cell(name, bytes(cell))))


_LINES = _Lines()


def _split_off_cases(content: bytes) -> tuple[bytes, dict[str, Observation]]:
    """A file without its cases, and those cases, if they are laid out as `encode_results` does.

    Builds share most of their lines, so this takes half as long as parsing each file.
    """
    head, opening, body = content.partition(_OPENING)
    if opening and body.endswith(_CLOSING):
        with contextlib.suppress(ValueError, RecursionError):  # the whole file is then parsed
            lines = body.removesuffix(_CLOSING).split(b",\n")
            return head + b"}", dict(map(_LINES.__getitem__, lines))
    return content, {}


@functools.cache
def _read_cell(name: str, text: bytes) -> Observation:
    """Decode and check one observation.

    Most builds agree on most cases, and reading each text once saves 0.2 s of a 0.5 s `diff`.
    Equal cells are thus one object, so never alter a cell in place.
    """
    try:
        cell = _CELL.decode(text)
    except msgspec.DecodeError as error:
        raise ValueError(f"case {name!r}: {error}") from None
    outcome = cell["outcome"]
    needed = {"raised": "error", "returned": "outcome"}.get(outcome, "reason")
    if needed not in cell or ("error" in cell and outcome != "raised"):
        raise ValueError(f"the fields of case {name!r} do not fit its outcome, {outcome!r}")
    if text.count(b"[") + text.count(b"{") > _DEEPEST_VALUE:  # or it cannot be that deep
        for event in cell.get("events", ()):
            _check_depth(event["values"], _DEEPEST_VALUE)
    return cell


def _check_depth(value: list[Any] | dict[str, Any], allowed: int) -> None:
    if not allowed:
        raise RecursionError
    for item in value.values() if isinstance(value, dict) else value:
        if isinstance(item, (list, dict)):
            _check_depth(item, allowed - 1)


def _in_order(cell: dict[str, Any]) -> dict[str, Any]:
    return {key: cell[key] for key in Observation.__annotations__ if key in cell}


def _line(name: str, value: object) -> str:
    return msgspec.json.format(msgspec.json.encode({name: value}), indent=0).decode()[1:-1]
