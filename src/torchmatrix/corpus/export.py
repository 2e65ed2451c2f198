"""A case as a script that stands alone, and a remedy as a diff against its case."""

import ast
import difflib
import functools
import re

from torchmatrix.corpus.corpus import Corpus
from torchmatrix.probe.cases import Case
from torchmatrix.probe.digest import SourceFile, is_mark, only_used

# torch does not declare NumPy, though some of its own methods need it.
_NUMPY = re.compile(r"\b(?:import|from) numpy\b|\.(?:from_)?numpy\(")
_OBSERVE = """\
def observe(name, /, *value, **values):
    print(name, *map(repr, value), *(f"{key}={item!r}" for key, item in values.items()))"""


@functools.lru_cache(maxsize=16)  # a page asks for it several times
def case_code(case: Case) -> str:
    """The case's function with the imports and helpers that it uses, and no decorators."""
    if case.file is None or case.function is None:
        return ""
    statements = case.file.statements_for(case.function)
    used = set().union(*map(case.file.names_used, statements))
    is_import = [isinstance(s, (ast.Import, ast.ImportFrom)) for s in statements]
    imports = [
        ast.unparse(only_used(s, used)) for s, i in zip(statements, is_import, strict=True) if i
    ]
    rest = [_text_of(s, case.file) for s, i in zip(statements, is_import, strict=True) if not i]
    return "\n\n\n".join(filter(None, ["\n".join(imports), *rest])) + "\n"


def case_script(case: Case, device: str = "cpu") -> str:
    code = case_code(case)
    if case.function is None:
        return code
    if not re.search(r"^import torch(\.[\w.]+)?$", code, re.MULTILINE):
        code = f"import torch\n{code}"
    known = {"observe": "observe", "device": repr(device)}
    known |= {name: repr(value) for name, value in case.parameters.items()}
    names = [argument.arg for argument in case.function.args.args]
    arguments = ", ".join(f"{name}={known[name]}" for name in names if name in known)
    return (
        f"# {' '.join(case.title.split())}\n{code}\n\n{_OBSERVE}\n\n\n"
        'if __name__ == "__main__":\n'
        '    print("torch", torch.__version__)\n'
        "    torch.manual_seed(0)\n"
        f"    {case.function.name}({arguments})\n"
    )


def script_needs(case: Case, corpus: Corpus) -> str:
    """What has to be installed for the case's script, in words."""
    gpu = ", and a GPU" if case.only_on == "cuda" else ""
    numpy = ["NumPy"] if _NUMPY.search(case_code(case)) else []
    if not case.library:
        return f"torch and NumPy{gpu}" if numpy else f"only torch{gpu}"
    library = corpus.libraries[case.library]
    named = (f"`{name}`" for name in [library.requirement, *library.also])
    *others, last = ["torch", *numpy, *named]
    spared = " or ".join(f"`{name}`" for name in library.without)
    without = f", but not {spared}, which the library declares" if spared else ""
    return f"{', '.join(others)} and {last}{without}{gpu}"


def remedy_diff(original: Case, remedy: Case) -> list[str]:
    """Lines that begin with `-`, `+` or a space, and `...` between two hunks."""
    if original.function is None or remedy.function is None:
        return []
    old, new = (_comparable(case, original.function.name) for case in (original, remedy))
    lines = list(difflib.unified_diff(old, new, lineterm=""))[3:]
    return ["..." if line.startswith("@@") else line for line in lines]


def _comparable(case: Case, name: str) -> list[str]:
    """The case's code without what differs in every remedy: its name and its docstring."""
    assert case.file and case.function
    code = case_code(case).replace(f"def {case.function.name}(", f"def {name}(", 1)
    first = case.function.body[0]
    if ast.get_docstring(case.function) and first.lineno > case.function.lineno:
        code = code.replace(f"{_text_of(first, case.file)}\n", "", 1)
    return code.splitlines()


def _text_of(statement: ast.stmt, file: SourceFile) -> str:
    lines = file.text.split("\n")
    decorators = [d for d in getattr(statement, "decorator_list", []) if not is_mark(d)]
    parts = [lines[node.lineno - 1 : node.end_lineno] for node in [*decorators, statement]]
    return "\n".join(line for part in parts for line in part)
