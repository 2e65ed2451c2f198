"""Where a text holds a credential, judged by its shape or by the name that it goes by.

Every search is linear in the text: a pattern either cannot fail after its first few characters, or
is tried only where a cheap one has matched.
"""

import functools
import os
import re
from collections.abc import Iterator
from typing import Literal

Span = tuple[int, int]
# What a name holds. In machine learning, most tokens and keys are no secret: there the value tells.
Holds = Literal["secret", "token", "key"]

_SHAPES = re.compile(
    r"(?<![A-Za-z0-9_])(?:"
    r"(?:hf_|api_org_|gh[pousr]_|npm_|gsk_|r8_|[sr]k_(?:live|test)_)[A-Za-z0-9]{16,}"
    r"|(?:github_pat_|glpat-|sk-(?=[\w-]{0,60}[A-Z\d])|xox[abeprs]-|pypi-Ag|wandb_v1_|AIza|ya29\.)"
    r"[\w-]{16,}"
    r"|A[KS]IA[A-Z0-9]{16}\b"
    r"|eyJ[\w-]{14,}(?:\.[\w-]+){0,2}=*"
    r")"
)
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----"
    r"(?P<secret>(?:[\s\"']|\\[rn]|[A-Za-z0-9+/=]{16,}|[A-Za-z0-9+/=]+(?=(?:\s|\\n){0,9}-----END))*)"
)
# A diff shows the lines of a private key without their heading. A hash has one case of letters.
_LINE_OF_A_KEY = re.compile(r"(?m)^[-+ ]?(?=.{0,63}[a-z])(?=.{0,63}[A-Z])([A-Za-z0-9+/]{64})$")
_IN_CONTEXT = [
    re.compile(pattern)
    for pattern in (
        r"://[^\s/:@\"']{0,200}:(?P<secret>[^\s/\"']+)@",
        r"://(?P<secret>[\w-]{20,})@",
        r"://(?:hooks\.slack\.com/services|discord\.com/api/webhooks)/(?P<secret>[\w/-]+)",
        r"[?&](?i:sig|(?:x-amz-|x-goog-)?signature|key|token|auth)=(?P<secret>[\w%+/=.~-]+)",
        r"Bearer (?P<secret>(?![a-z]+\b(?!-))[\w.~+/=-]{8,})",
        r"curl [^\n]{0,200}?(?:-u|--user) [\"']?[^\s:]{1,100}:(?P<secret>[^\s\"']+)",
        r"(?i:auth)\w{0,9}(?: ?= ?|\"?: ?)?\( ?[^,()\n]{1,100}, ?[\"'](?P<secret>[^\"'\n]+)",
        r"(?:wandb login(?: --relogin)? |login\((?:key=|token=)?[\"'])(?P<secret>\w[\w-]{7,})",
    )
]

_END_OF_A_NAME = re.compile(
    r"(?:token|key|secret|pass(?:word|wd|phrase)?|pwd|credentials?|auth(?:orization)?|cookie|_pat)\b"
)
_NAME_BACKWARDS = re.compile(r"[\w.-]+")
_LONGEST_NAME = 60
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_COLOUR = r"(?:\x1b\[[\d;]{0,20}m){0,3}"
_QUOTE = r"""(?:'"'"'|\"\"\"|'''|\\?["'])"""
_GIVEN = re.compile(
    rf"{_COLOUR}(?:"
    rf"(?P<listed>{_QUOTE}, ?(?:(?:type=str, )?default=)?(?=[\"']))"  # argv, or a default
    rf"|{_QUOTE}?\]?(?:: ?[\w\[\] |]{{1,20}}? = |[ \t]{{0,40}}(?:==?|:=?)[ \t]{{0,40}})"
    rf"(?:\(\s{{0,40}}(?=[\"']))?"
    rf"|(?P<spaced>[ \t]{{1,9}}(?:\\\n[ \t]{{0,40}})?(?!-))"
    rf"){_COLOUR}(?:[bfr]?(?P<quote>{_QUOTE}))?(?:(?i:bearer|basic|token) )?"
    r"(?P<value>(?(quote)(?:(?!(?P=quote))(?:\\.|[^\n\\]))+|[^\s\"'`,;&|()\[\]{}<>\\\x1b]+))"
)
_LONGEST_ORDINARY_VALUE = 200

_SERVICES = (
    "api|access|auth|secret|private|bearer|refresh|session|security|account|client|license|sas"
    "|subscription|signing|encryption|hf|hub|huggingface|gh|github|gitlab|ci|job|bot|slack|wandb"
    "|comet|neptune|mlflow|kaggle|openai|anthropic|aws|azure|databricks|pypi|oauth|jwt"
)
_OF_MODELS = (
    "pad|eos|bos|unk|sep|cls|mask|sos|eot|eod|start|end|stop|special|next|last|first|image|per|max"
    "|sort|cache|group|hash|rng|prng|primary|foreign|partition|public|missing|unexpected"
)
# The first row that fits the words of a name, joined by `_`, says what it holds.
_NAMES: list[tuple[re.Pattern[str], Holds | None]] = [
    (re.compile(r"(?:password|passwd|passphrase|secret|_pwd|authorization|cookie)$"), "secret"),
    (re.compile(rf"(?:^|_)(?:{_SERVICES})_?(?:token|key|pat)$"), "secret"),
    (re.compile(r"(?:^|_)(?:db|user|admin|smtp|mysql|pg|redis|ftp|ssh)_?pass$"), "secret"),
    (re.compile(rf"(?:^|_)(?:{_OF_MODELS})_(?:token|key)$"), None),
    (re.compile(r"(?:^|_)(?:token|credentials?|auth|pwd)$|^pass$"), "token"),
    (re.compile(r"(?:^|_)key$"), "key"),
]
_NO_VALUE = re.compile(
    r"(?i)none|null|true|false|str|[01]|[-+]?\d+\.\d+(?:e[-+]?\d+)?|\W*|\$\{?\w*\}?|\$?\{.*\}"
    r"|<.*>|\[.*\]|%s|(?:bearer|basic|token) ?"
)
_PLAIN_WORD = re.compile(r"\W?[^\x00-\x7f]?[A-Za-z][a-z]*\W?|[\d.e+-]+\w{0,2}|.*[ {].*")
_PART_OF_A_KEY = re.compile(
    r"(?:[A-Z]?[a-z]{1,15}(?:[A-Z][a-z]{2,15}){0,4}|[A-Z]{0,15})\d{0,6}[a-z]?"
)
_CODE = re.compile(r"(?:args|self|cfg|config|settings|opts?|os)\.[\w.]+")
_SHORTEST_GUESS = 8


def credentials_in(text: str) -> Iterator[Span]:
    """The spans may overlap, and come in no order."""
    yield from (found.span() for found in _SHAPES.finditer(text))
    yield from (found.span(1) for found in _LINE_OF_A_KEY.finditer(text))
    for key in _PRIVATE_KEY.finditer(text):
        lines = re.compile(r"(?<!\\)[A-Za-z0-9+/=]+").finditer(text, *key.span("secret"))
        yield from (line.span() for line in lines)
    for pattern in _IN_CONTEXT:
        found = pattern.finditer(text)
        yield from (one.span("secret") for one in found if not _NO_VALUE.fullmatch(one["secret"]))
    yield from _named(text)


def is_credential(name: str, value: str) -> bool:
    """Whether an option, a variable or a field of this name holds one, if it has this value."""
    holds = _holds(name)
    if not holds or _NO_VALUE.fullmatch(value):
        return False
    if value.startswith(("/", "./", "~/")) and os.path.exists(os.path.expanduser(value)):  # noqa: PTH110, PTH111 (pathlib raises for a long name)
        return False
    if holds == "secret" or name == "--token":
        return True
    if len(value) < _SHORTEST_GUESS or _PLAIN_WORD.fullmatch(value):
        return False
    parts = re.split(r"[._/:@-]", value)
    return holds == "token" or not all(map(_PART_OF_A_KEY.fullmatch, parts))


def is_switch(option: str) -> bool:
    """What follows `--use-auth-token` is not its value."""
    return option.lstrip("-").startswith(("use", "no-", "no_", "ask")) and "user" not in option


@functools.lru_cache(maxsize=1024)
def _holds(name: str) -> Holds | None:
    words = "_".join(_WORD.findall(name)).lower()
    return next((holds for pattern, holds in _NAMES if pattern.search(words)), None)


def _named(text: str) -> Iterator[Span]:
    lowered = text.encode("ascii", "replace").decode().lower()  # of the same length, unlike lower()
    done = 0
    for ending in _END_OF_A_NAME.finditer(lowered):
        end = ending.end()
        if end <= done or not (given := _GIVEN.match(text, end)):
            continue
        before = text[max(0, end - _LONGEST_NAME) : end]
        name = _NAME_BACKWARDS.match(before[::-1])
        if name and _is_given_a_credential(_without_colour(name[0][::-1]), given):
            yield given.span("value")
            done = given.end()
        elif len(given["value"]) > _LONGEST_ORDINARY_VALUE and not given["quote"]:
            done = given.end()  # or `key=key=key=...` would be read again from each name


def _without_colour(name: str) -> str:
    """A coloured name seems to start with the end of its escape sequence, such as `33m`."""
    return re.sub(r"^\d+m", "", name) if name[0].isdigit() else name


def _is_given_a_credential(name: str, given: re.Match[str]) -> bool:
    value, is_option = given["value"], name.startswith("--")
    if given["spaced"] and (not is_option or is_switch(name)):
        return False
    if given["listed"] and (
        not (is_option or name.isupper()) or value.startswith("-") or _is_a_secrets_name(value)
    ):
        return False
    if not (given["quote"] or is_option):
        is_called = given.string.startswith(("(", "["), given.end())
        if is_called or _CODE.fullmatch(value) or _is_a_secrets_name(value):
            return False
    return is_credential(name, value)


def _is_a_secrets_name(value: str) -> bool:
    """As in `login(token=HF_TOKEN)`."""
    return bool(re.fullmatch(r"[A-Z_]{1,30}|[a-z_.]{1,30}", value) and _holds(value))
