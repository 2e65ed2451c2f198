"""The table of APIs, cut into scripts of which the search page loads those that it needs.

A page on file:// can load nothing but scripts, so each holds its lines compressed, as Base64.
"""

import base64
import contextlib
import gzip
import json
from collections import defaultdict

from torchmatrix.corpus.apis import asked
from torchmatrix.corpus.apis.sheets import Sheet
from torchmatrix.corpus.apis.table import TABLE_FILE, published_sheets
from torchmatrix.display.data import Json
from torchmatrix.files import cache_folder, shipped, short_hash, write_atomically
from torchmatrix.probe.apis import rows

_SHARD = 500_000  # characters


def api_files() -> tuple[Json | None, dict[str, str]]:
    """What the page itself holds, and the scripts by their addresses."""
    if not (sheets := published_sheets()):
        return None, {}
    firsts, scripts = _remembered(sheets[0])
    data = {
        "releases": list(sheets[0].origins),
        "firsts": firsts,
        "patterns": list(asked.PATTERNS.items()),
        "homes": asked.HOMES,
        "shortForms": list(asked.SHORT_FORMS.items()),
        "usualBases": asked.USUAL_BASES,
        "mostNames": asked.MOST_NAMES,
        "longestName": asked.LONGEST_NAME,
        "bookkeeping": sorted(rows.BOOKKEEPING),
    }
    return data, {f"apis/{name}.js": script for name, script in scripts.items()}


def _remembered(sheet: Sheet) -> tuple[list[str], dict[str, str]]:
    """Compressing takes longer than all the rest of a report."""
    path = cache_folder() / "apis" / "shards" / f"{short_hash(sheet.origins, _SHARD)}.json"
    try:
        firsts, scripts = json.loads(path.read_bytes())
    except (OSError, ValueError):
        firsts, scripts = _shards(sheet)
        with contextlib.suppress(OSError):
            write_atomically(path, json.dumps([firsts, scripts]))
    return firsts, scripts


def _shards(sheet: Sheet) -> tuple[list[str], dict[str, str]]:
    text = (shipped("reports") / TABLE_FILE).read_text(encoding="utf-8")
    firsts: list[str] = []
    scripts, start = {}, text.index("\n") + 1
    while start < len(text):
        end = text.find("\n", start + _SHARD) + 1 or len(text)
        scripts[str(len(firsts))] = _script(str(len(firsts)), text[start:end])
        firsts.append(text[start : text.index("\t", start) + 1])
        start = end
    classes = defaultdict(list)
    for scope in sheet.classes():
        classes[scope.rpartition(".")[2]].append(scope)
    lines = ("\t".join([name, *scopes]) for name, scopes in classes.items())
    return firsts, scripts | {"classes": _script("classes", "\n".join(lines))}


def _script(name: str, text: str) -> str:
    packed = base64.b64encode(gzip.compress(text.encode(), 6, mtime=0)).decode()
    return f'takeShard("{name}", "{packed}");\n'
