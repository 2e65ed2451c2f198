"""Turn a template into a page that has the site's look. What it is given stays text."""

import functools
import re
from collections.abc import Callable, Hashable

import jinja2
from markupsafe import Markup, escape

from torchmatrix import __version__
from torchmatrix.display.addresses import case_page
from torchmatrix.display.highlighting import highlighted
from torchmatrix.files import PACKAGE
from torchmatrix.masking import masked
from torchmatrix.text import CODE_SPAN, count, without_controls

_WEB_LINK = re.compile(r"https?://[^\s/]\S*", re.IGNORECASE)
_GITHUB_THREAD = re.compile(r"https://github\.com/([\w.-]+/[\w.-]+)/(?:issues|pull)/(\d+)")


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
    return Markup(CODE_SPAN.sub(r"<code>\1</code>", str(escape(masked(text)))))


def _link(address: str) -> Markup:
    """An http(s) address as a link, and any other as text."""
    if not _WEB_LINK.fullmatch(address):
        return escape(address)
    thread = _GITHUB_THREAD.match(address)
    name = f"{thread[1]}#{thread[2]}" if thread else address.partition("://")[2]
    return Markup('<a href="{}">{}</a>').format(address, name)


@functools.lru_cache(maxsize=512)
def _once(macro: Callable[..., Markup], *arguments: Hashable) -> Markup:
    """For a part that many pages share."""
    return macro(*arguments)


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
    templates.filters |= {"prose": _prose, "link": _link, "counted": count}
    templates.filters |= {"case_page": case_page, "python": highlighted, "once": _once}
    templates.globals |= {"version": __version__, "root": "", "navigation": {}, "page": None}
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return templates
