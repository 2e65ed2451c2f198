"""Turn a template into a page that has the site's look. What it is given stays text."""

import functools
import re

import jinja2
from markupsafe import Markup, escape
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers.python import PythonLexer

from torchmatrix import __version__
from torchmatrix.display.addresses import case_page
from torchmatrix.files import PACKAGE
from torchmatrix.masking import masked
from torchmatrix.text import CODE_SPAN, count, without_controls

_WEB_LINK = re.compile(r"https?://[^\s/]\S*", re.IGNORECASE)
_GITHUB_THREAD = re.compile(r"https://github\.com/([\w.-]+/[\w.-]+)/(?:issues|pull)/(\d+)")
_BETWEEN_STATEMENTS = re.compile(r"(?<=\S\n)\n\n(?=\S)")
_LEXER, _FORMATTER = PythonLexer(), HtmlFormatter(nowrap=True)


def render(template: str, **context: object) -> str:
    """Render a template. One that extends base.html needs `asset_files()` beside its page."""
    return without_controls(_templates().get_template(template).render(context))


def asset_files(*packages: str) -> dict[str, str | bytes]:
    """The style and script of every page, and those in the `assets` of these packages."""
    paths = [path for name in ("display", *packages) for path in PACKAGE.glob(f"{name}/assets/*")]
    return {f"assets/{path.name}": path.read_bytes() for path in paths}


def _masked_value(value: object) -> object:
    """Before it is escaped, which would disguise a secret. Markup is made of masked values."""
    return masked(value) if type(value) is str else value


def _prose(text: str) -> Markup:
    """Text as HTML, with what is in backticks as code."""
    parts = enumerate(CODE_SPAN.split(masked(text)))
    return Markup().join(Markup("<code>{}</code>").format(p) if i % 2 else p for i, p in parts)


def _link(address: str) -> Markup:
    """An http(s) address as a link, and any other as text."""
    if not _WEB_LINK.fullmatch(address):
        return escape(address)
    thread = _GITHUB_THREAD.match(address)
    name = f"{thread[1]}#{thread[2]}" if thread else address.partition("://")[2]
    return Markup('<a href="{}">{}</a>').format(address, name)


def _python(code: str) -> Markup:
    return Markup("\n\n").join(map(_highlighted, _BETWEEN_STATEMENTS.split(code)))


@functools.lru_cache(maxsize=256)  # scripts share imports and helpers: it saves 0.4 s of a report
def _highlighted(code: str) -> Markup:
    return Markup(highlight(code, _LEXER, _FORMATTER))


@functools.cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(sorted(PACKAGE.glob("*/templates"))),
        autoescape=True,
        finalize=_masked_value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters |= {"prose": _prose, "link": _link, "python": _python, "counted": count}
    templates.filters["case_page"] = case_page
    templates.globals |= {"version": __version__, "root": "", "navigation": {}, "page": None}
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return templates
