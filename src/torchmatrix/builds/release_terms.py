"""The ways in which people write a release: `torch==2.1`, `v2.1.0`, `2.1.0+cu121`."""

import re

_PACKAGE = re.compile(r"^(?:py)?torch(?:\[[\w,]*\])?[\s-]*(?:={1,3}(?!=)\s*|(?=[<>!~\dv]))")
_LABEL = re.compile(r"\+([a-z0-9][a-z0-9._-]*)$")


def plain_terms(spec: str) -> list[str]:
    """Each is a release, a word or a specifier. `torch==2.1` is `2.1`, and labels are kept."""
    terms = [_PACKAGE.sub("", term.strip()) for term in spec.lower().split(",")]
    return [term.lstrip("= ") if _LABEL.search(term) else term for term in terms if term]


def split_label(term: str) -> tuple[str, str | None]:
    """`2.1.0+cu121` is the release `2.1.0` with the local label `cu121`."""
    label = _LABEL.search(term)
    return (term[: label.start()], label[1]) if label else (term, None)


def labels_in(spec: str | None) -> tuple[str, ...]:
    labels = (split_label(term)[1] for term in plain_terms(spec or ""))
    return tuple(dict.fromkeys(filter(None, labels)))


def is_specifier(term: str) -> bool:
    return term[0] in "<>=!~"
