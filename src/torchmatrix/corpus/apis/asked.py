"""The names of torch that a query or a pasted error asks about.

report/assets/apis.js does the same, with these patterns. So each must mean the same in JavaScript.
"""

import re
from collections.abc import Iterator

from torchmatrix.corpus.apis.spelling import public_name
from torchmatrix.corpus.apis.table import ApiTable

_QUOTE = "['\"‘’`]"  # noqa: RUF001 (as a web page prints them)
_NAME = r"[A-Za-z0-9_]+"
_MODULE = rf"torch(?:\.{_NAME})*"
# Python's own types are in lower case, but for one whose name torch also has.
_CLASS = rf"(?:{_MODULE}\.|(?=[A-Z_])(?!NoneType))({_NAME})"
_LACKS = rf"\s+has\s+no\s+attribute\s+{_QUOTE}({_NAME}){_QUOTE}"
PATTERNS = {
    "attribute": rf"module\s+{_QUOTE}({_MODULE}){_QUOTE}{_LACKS}",
    "name": rf"import\s+name\s+{_QUOTE}({_NAME}){_QUOTE}\s+from\s+{_QUOTE}({_MODULE}){_QUOTE}",
    "module": rf"No\s+module\s+named\s+{_QUOTE}(torch(?:\.{_NAME})+){_QUOTE}",
    "operator": rf"_OpNamespace{_QUOTE}\s+{_QUOTE}({_NAME}){_QUOTE}\s+object{_LACKS}",
    "member": rf"(?<!module ){_QUOTE}{_CLASS}{_QUOTE}(?:\s+object)?{_LACKS}",
    "statement": rf"^\s*(?:from\s+({_MODULE})\s+)?import\s+({_NAME}(?:\.{_NAME})*)\s*$",
    "word": rf"^\s*({_NAME}(?:(?:\(\))?\.{_NAME})*)(?:\(\))?\s*$",
}
# Where a name is looked for that does not begin with `torch`.
HOMES = [
    "torch",
    *(f"torch.{name}" for name in ("nn", "nn.functional", "Tensor", "nn.Module", "nn.utils")),
    *(f"torch.{name}" for name in ("nn.init", "optim", "optim.lr_scheduler", "utils.data", "amp")),
    *(f"torch.{name}" for name in ("linalg", "autograd", "distributed", "distributions", "cuda")),
]
SHORT_FORMS = {"F": "torch.nn.functional", "dist": "torch.distributed", "th": "torch"}
# What a class that is not torch's most likely derives from.
USUAL_BASES = ["torch.nn.Module", "torch.optim.Optimizer", "torch.Tensor"]
IMPORT = "import "  # before a name, it asks for the module
MOST_NAMES, LONGEST_NAME = 3, 200


def names_asked(table: ApiTable, text: str) -> list[str]:
    """The last error comes first. A whole name is kept even if no release has it."""
    found = [
        (match.start(), kind, match.groups())
        for kind, pattern in PATTERNS.items()
        for match in re.finditer(pattern, text)
        if len(match[0]) <= 2 * LONGEST_NAME
    ]
    names: dict[str, None] = {}
    for _, kind, groups in sorted(found, key=lambda one: -one[0])[: 2 * MOST_NAMES]:
        names.update(dict.fromkeys(_meant(table, kind, *groups)))
    return list(names)[:MOST_NAMES]


def _meant(table: ApiTable, kind: str, first: str | None, second: str = "") -> Iterator[str]:
    if kind == "statement":
        if first or second.startswith("torch."):
            yield f"{first}.{second}" if first else IMPORT + second
    elif kind == "member":
        yield from _members(table, f"{first}", second)
    elif kind == "word":
        yield from _spellings(table, f"{first}")
    else:
        yield {
            "attribute": f"{first}.{second}",
            "name": f"{second}.{first}",
            "module": f"{IMPORT}{first}",
            "operator": f"torch.ops.{first}.{second}",
        }[kind]


def _members(table: ApiTable, kind: str, member: str) -> list[str]:
    """Of the classes of that name, the first that ever had the member.

    A user's `Config` is not the one deep inside torch, unless that had the member.
    """
    usual = [f"{home}.{kind}" for home in HOMES if _ever(table, f"{home}.{kind}", "class")]
    others = [
        public_name(table, scope, table.releases[::-1]) for scope in table.classes_named(kind)
    ]
    if not (usual or others):
        inherited = (_on_instance(table, f"{base}.{member}") for base in USUAL_BASES)
        return [name for name in inherited if _ever(table, name) and _lacks(table, name)][:1]
    names = [_on_instance(table, f"{owner}.{member}") for owner in (*usual, *others)]
    return ([name for name in names if _ever(table, name)] or names[: len(usual)])[:1]


def _spellings(table: ApiTable, word: str) -> list[str]:
    head, dot, rest = word.partition(".")
    if dot and (head == "torch" or head in SHORT_FORMS):
        return [_on_instance(table, f"{SHORT_FORMS.get(head, head)}.{rest}")]
    names = (_on_instance(table, f"{home}.{word}") for home in HOMES)
    # Each module has some plain words, such as `warnings`, only because it imports them.
    return [name for name in names if _ever(table, name) and _is_torchs(table, name)][:1]


def _on_instance(table: ApiTable, name: str) -> str:
    owner, _, member = name.rpartition(".")
    built = f"{owner}().{member}"
    return built if _ever(table, built, "attribute") else name


def _ever(table: ApiTable, name: str, kind: str | None = None) -> bool:
    apis = (table.look_up(name, release) for release in table.releases)
    return any(api.is_present and kind in (None, api.kind) for api in apis)


def _lacks(table: ApiTable, name: str) -> bool:
    return any(table.look_up(name, release).is_absent for release in table.releases)


def _is_torchs(table: ApiTable, name: str) -> bool:
    homes = (table.look_up(name, release).canonical or "" for release in table.releases)
    return any(home.startswith("torch.") for home in homes)
