"""Python as HTML, in the colours of base.css. Pygments took a seventh of a report's time."""

import html
import keyword
import re

from markupsafe import Markup

_TOKEN = re.compile(
    r"(?P<comment>#.*)"
    r"""|(?P<string>(?:\b[bfrBFR]{1,2})?(?:(?P<long>"{3}|'{3})(?s:\\.|.)*?(?P=long)"""
    r"""|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'))"""
    r"|\b(?:(?P<number>\d[\w.]*(?:(?<=e)-\d+)?)"
    rf"|(?P<keyword>{'|'.join(keyword.kwlist)})\b"
    r"|(?P<defined>(?:(?<=def )|(?<=class ))\w+))"
)


def highlighted(code: str) -> Markup:
    """It is escaped first. That leaves quotes, and adds only words that get no colour."""
    return Markup(_TOKEN.sub(_span, html.escape(code, quote=False)))


def _span(token: re.Match[str]) -> str:
    return f'<span class="{token.lastgroup}">{token[0]}</span>'
