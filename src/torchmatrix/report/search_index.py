"""What the search page searches."""

import msgspec

from torchmatrix.corpus.findings import Findings
from torchmatrix.corpus.search import language
from torchmatrix.corpus.search.indexing import index_of
from torchmatrix.display.data import Json


def search_data(findings: Findings) -> Json:
    index = msgspec.to_builtins(index_of(findings))
    for entry in index["entries"]:
        for step in entry["steps"]:
            del step["data"]
        for wording in entry["wordings"]:
            wording["releases"] = len(wording.pop("versions"))
    words = index.pop("words")
    # As pairs, since a word such as "constructor" means something as a key in JavaScript.
    words["scores"] = {stem: [*scores.items()] for stem, scores in words["scores"].items()}
    pairs = {name: [*words[name].items()] for name in ("stems", "synonyms", "scores", "worths")}
    return dict(
        index,
        index=words | pairs,
        patterns=language.PATTERNS,
        rules=language.RULES,
        filler=language.FILLER,
        vague=language.VAGUE,
        rewrites=language.REWRITES,
        phrases=language.PHRASES,
    )
