"""The patterns, limits and synonyms that the terminal and the page share."""

import functools
import re

PATTERNS = {
    # Of a traceback, the type and the text of each error or warning, without its frames.
    "message": r"\b(\w{0,60}(?:Error|Exception|Warning)): ([\s\S]*?)"
    r"(?=\n\s*\n|Traceback |\b\w{0,60}(?:Error|Exception|Warning): |$)",
    "colour": r"\x1b\[[\d;]{0,20}m",
    "traceback": r"Traceback \(most recent call last\)",
    "frame": r"[/\\]torch[/\\]\w",
    # Python says these of any program, with no name that could make them torch's.
    "anyones": r"^\s*(?:(?:float |integer |complex )?(?:division|modulo) (?:or modulo )?by zero"
    r"|(?:list|tuple|string) (?:assignment )?index out of range|(?:too many|not enough) values to"
    r"|math (?:domain|range) error|maximum recursion depth|\[Errno |invalid literal for"
    r"|pop from (?:an )?empty|m(?:ax|in)\(\) (?:arg is|iterable argument)|dictionary changed size"
    r"|'(?:NoneType|int|float|str|list|tuple|dict|bool)' object is not"
    r"|cannot unpack non-iterable|object of type '(?:NoneType|int|float)' has no len)",
    # The group is a release of torch. Another package's, and a value such as `p=2.0`, are none.
    "release": r"\b(?:python|cuda|cudnn|numpy|torchvision|transformers|lightning|ubuntu)[ =v]{0,3}"
    r"\d[\d.]{0,9}|(?<![\w.,(\[])(?<!\w=)(?:v|(?:py)?torch[-=<>~]{0,2})?"
    r"([12]\.\d{1,2}(?:\.\d{1,2})?)(?:\.x|\+\w{1,9})?(?!\w|\.\d)",
    # What differs from one model to the next: shapes, addresses, paths, and the names of nodes.
    "varying": r"\[[^\[\]]*\]+|\(Triggered internally at[^)]{0,1000}\)|\b0x\w+"
    r"|\([^()\n]{0,500}\.py\)|(?<=output \d of )[\w:]+|\b\w+Backward\w*",
    "name": r"""'[\w.<>]+'|"[\w.<>]+"|<class '[\w.<>]+'>""",
    "node": r"output \d of (\w{1,60}?)(?:Backward\d*)?\b",
    # Python says these about anything, so only their names make them torch's.
    "pythons": "has no attribute|unexpected keyword|cannot import name|No module named"
    "|unsupported operand|not supported between|object is not|required positional"
    "|is not defined|multiple values for",
    "word": r"[^\s!-,./:-@\[-^`{-~\u2000-\u206f]+",
    "part": r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+",
    "british": r"(?<=\w\w[iy])s(?=e[drs]?$|ing$|ers$|ations?$)|(?<=\w\w\wo)u(?=rs?$)",
}
RULES = {
    "phrase": 4,  # words in a row
    "least": 40,  # the score below which a message is no match
    "margin": 30,  # many errors share a closing hint, which must not make every one of them a hit
    "shortestMessage": 3,  # words, for a text with no "Error:" before it
    "mostWords": 30,  # a longer text is only compared with messages
    "leastShare": 45,  # percent of what the words of a query are worth
    "leastByWords": 10,
    "wordMargin": 35,  # percent of the best score
    "synonym": 70,  # percent
    "shortestTypo": 5,  # letters
    "shortestStart": 4,
    "longestEnding": 4,
    "node": 12,  # added for naming the same autograd node
    "otherSort": 15,  # taken from a warning if an error was pasted, and the reverse
    "mostMessages": 6,  # beyond these, those that no case gives are only counted
    "longestHeading": 100,
    "mostUnknown": 2,  # words, in a complaint that names nothing of any case
    "telling": 35,  # the score below which words say less than the common changes do
    "vague": 50,  # percent, for a word of a complaint beside words that name something
}
FILLER = re.findall(
    r"\w+",
    """a after an and any anymore are as at be been bug but by can changed changes could did do does
    doesn for from get getting has have how i if in is isn issue it its me my of on or problem
    pytorch s since t than that the there this to torch updating upgrade upgrading use using version
    versions was what when why with working about we our they am were had gives give suddenly
    upgraded upgrades newer latest release happened happens help please broke broken""",
)
# The words of a complaint that names no API: its subject, what went wrong, and when.
VAGUE = {
    name: words.split()
    for name, words in {
        "subject": """loss losses accuracy acc result results output outputs model models network
        training train trains trained numbers values metrics metric score scores predictions
        performance perplexity curve curves convergence experiment experiments validation val
        eval test tests code script program run runs behavior behaves everything""",
        "silent": """different differently differ differs difference differences worse worst
        dropped drops drop decreased degraded degrades regression regressed lower higher changed
        changes same match matches mismatch diverges diverged diverging converge converges
        converging reproduce wrong off down bad poor poorly identical inconsistent""",
        "breaks": "broke broken breaks breaking crashes crash fails failing failed errors stopped",
        "upgrade": """upgrade upgraded upgrading upgrades update updated updating new newer newest
        latest version versions release releases migrating migrated migration bumped bumping
        switched switching moved moving downgraded downgrading older old""",
        "degree": """not no longer now slightly much very completely totally lot bit exactly exact
        before between across two won don cannot got gets went goes up all just still even though
        used work works produces produce compared previous final""",
    }.items()
}
_TO_THE_TRACE = (
    "If your code behaved differently on another release, "
    "`torchmatrix run SCRIPT --trace --torch OLD,NEW` finds the call that changed."
)
PHRASES = {
    "error": f"No case matches: none gives this error. {_TO_THE_TRACE}",
    "warning": "No case matches: none gives this warning.",
    "words": f"No case matches. Try other words, or the last line of the error. {_TO_THE_TRACE}",
    "rest": "No case gives the other errors and warnings ({number}).",
    "silent": "Common changes that give another result with no error",
    "breaks": "Common changes that break code",
    "check": "To see which changes touch your code, run `torchmatrix check . --from OLD --to NEW`. "
    "`torchmatrix check SCRIPT --to NEW` watches a run, and knows more.",
    "byWords": "Cases that share some of these words",
    "changes": "Changes",
    "others": "Other cases",
    "unchanged": "No case that matches changes there.",
    "unmeasured": "That was not measured.",
}
# Each word also finds the others of its group.
SYNONYMS = [
    group.split()
    for group in [
        "gradient grad",
        "fire call trigger invoke run execute",
        "not never no",
        "none nonetype null missing",
        "lr rate learningrate",
        "optimizer optim",
        "model module network net",
        "parameter param weight",
        "ddp distributeddataparallel distributed multigpu",
        "amp autocast mixedprecision",
        "float16 fp16 half",
        "bfloat16 bf16",
        "float64 fp64 double",
        "nan notanumber",
        "inf infinite infinity",
        "seed reproducible reproducibility deterministic random",
        "initialize init initializer",
        "dataloader loader",
        "crash segfault",
        "leak oom memory",
        "freeze frozen",
        "twice second again",
        "resume restore reload",
        "batchnorm bn",
        "sdpa scaleddotproductattention",
        "mha multiheadattention",
        "deprecated deprecation futurewarning",
        "cuda gpu",
        "warmup warm",
        "copy deepcopy",
        "doublebackward creategraph secondderivative penalty hessian",
        "different differ other",
    ]
]
# What Python says of a gradient that is None names neither torch nor the gradient.
REWRITES = [
    (
        r"'NoneType' object has no attribute '(?:\w+_|abs|clone|cpu|data|detach|flatten|max|mean"
        r"|norm|numpy|pow|sum|view)'|\b(?:float|Tensor|Parameter)\b.{1,8}\bNoneType\b"
        r"|\bNoneType\b.{1,8}\b(?:float|Tensor|Parameter)\b",
        "zero_grad leaves None",
    )
]


def words_of(text: str) -> list[str]:
    return re.findall(PATTERNS["word"], text)


def parts_of(word: str) -> list[str]:
    """`zero_grad`, `in-place` and `DataLoader` have two parts each."""
    return [plain(part) for part in re.findall(PATTERNS["part"], word)]


@functools.lru_cache(maxsize=20_000)
def plain(word: str) -> str:
    """In one spelling, so that `Zero_Grad` is `zerograd`, and `optimiser` is `optimizer`."""
    joined = word.lower().replace("_", "").replace("-", "")
    return re.sub(PATTERNS["british"], lambda letter: "z" if letter[0] == "s" else "", joined)
