"""Follow `import package` through its modules, as Python would, without running any of it."""

import ast
import contextlib
import importlib.util
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from torchmatrix.usercode.check.dependencies.importing.expressions import Left, RoundEnded
from torchmatrix.usercode.check.dependencies.importing.outside import Raised, World
from torchmatrix.usercode.check.dependencies.importing.sources import Sources
from torchmatrix.usercode.check.dependencies.importing.statements import Statements, TooLong
from torchmatrix.usercode.check.dependencies.importing.values import (
    UNKNOWN,
    Function,
    Module,
    Outside,
    Scope,
    is_plain,
    truth_of,
)

PLACEHOLDER = "placeholder"  # in place of an error


@dataclass(frozen=True)
class Outcome:
    """How importing some names ends."""

    raised: Raised | None
    is_certain: bool
    imports: list[str]  # the names of other packages that it cannot do without
    gap: str | None  # why it could not be followed to its end


def follow_imports(names: Iterable[str], sources: Sources, world: World) -> Outcome:
    """Each name is a module, or something in one."""
    execution, raised = Execution(sources, world), None
    for name in names:
        try:
            execution.reach(name)
        except Raised as error:
            raised = raised or error
        except (Left, RoundEnded):
            execution.gap = "it is not valid Python"
        except (TooLong, RecursionError):
            execution.gap = "its import is too long to follow"
    # What no release has, such as `torch.npu`, comes from a plug-in that the branch tested for.
    possible = (one for one in execution.possible if world.was_ever_there(str(one.name)))
    found = raised or next(possible, None)
    return Outcome(found, raised is not None, sorted(execution.imports), execution.gap)


class Execution(Statements):
    """One interpreter's worth of imports."""

    def __init__(self, sources: Sources, world: World) -> None:
        super().__init__(world)
        self._sources = sources
        self._modules: dict[str, Module] = {}
        self._failed: dict[str, Raised] = {}
        self._asked_lazily: set[tuple[str, str]] = set()
        self.imports: set[str] = set()
        self.gap: str | None = None

    def reach(self, name: str) -> None:
        top, *rest = name.split(".")
        found = self.load(top)
        for part in rest:
            found = self._take(found, part) if isinstance(found, Module) else UNKNOWN

    def load(self, name: str) -> Any:
        if not self._sources.has(name):
            return self._load_outside(name)
        parent, _, last = name.rpartition(".")
        holder = self.load(parent) if parent else None
        if name in self._failed:
            raise self._failed[name]
        if name not in self._modules:
            module = self._execute(name)
            if isinstance(holder, Module):
                holder.names[last] = module
        return self._modules[name]

    def load_any(self) -> None:
        for name in self._sources.modules:
            with self.maybe(Scope("")):
                self.load(name)

    def member(self, module: Module, name: str) -> Any:
        is_lazy = module.is_lazy or "__getattr__" in module.names
        if name not in module.names and is_lazy and (module.name, name) not in self._asked_lazily:
            self._asked_lazily.add((module.name, name))
            try:
                with self.maybe(Scope(""), is_sure=self._takes_torch(module)):
                    module.names[name] = self._lazily(module, name)
            finally:
                self._asked_lazily.remove((module.name, name))
        return self.held(module, name)

    def run_import(self, statement: ast.Import | ast.ImportFrom, scope: Scope) -> None:
        if isinstance(statement, ast.Import):
            for alias in statement.names:
                module, top = self.load(alias.name), alias.name.partition(".")[0]
                self.bind(scope, alias.asname or top, module if alias.asname else self.load(top))
            return
        if statement.module == "__future__":
            scope.module.reads_annotations &= all(a.name != "annotations" for a in statement.names)
        module = self.load(_absolute(statement, scope.module))
        for alias in statement.names:
            for name in self._exported(module) if alias.name == "*" else [alias.name]:
                self.bind(scope, alias.asname or name, self._take(module, name))

    def _execute(self, name: str) -> Module:
        file = self._sources.file_of(name)
        package = name if file.endswith("/__init__.py") else name.rpartition(".")[0]
        names = {"__name__": name, "__package__": package}
        module = self._modules[name] = Module(file, names=names, name=name)
        tree = self._sources.tree_of(file)
        if tree is None:
            self.gap = f"{file} cannot be parsed"
        try:
            self.run(tree.body if tree else [], module)
        except Raised as raised:
            self._failed[name] = raised
            raise
        return module

    def _load_outside(self, name: str) -> Any:
        if self._sources.has(name.partition(".")[0]):  # compiled, or made while the package runs
            self.load(name.rpartition(".")[0])
            self.world.risks += 1
            return UNKNOWN
        if self.handlers and not Outside(name).is_torch and self.world.has_module(name) is False:
            raise Raised("ModuleNotFoundError")
        self._note_import(name)
        return self.world.load(name)

    def _note_import(self, name: str) -> None:
        if not (self.doubts or self.handlers or Outside(name).is_torch):
            self.imports.add(name)

    def _take(self, module: Any, name: str) -> Any:
        """As `from module import name` does."""
        if isinstance(module, Outside):
            self._note_import(f"{module.name}.{name}")
            return self.world.attribute(module, name, "ImportError")
        if not isinstance(module, Module):
            return UNKNOWN
        if name not in module.names and self._sources.has(f"{module.name}.{name}"):
            return self.load(f"{module.name}.{name}")
        return self.member(module, name)

    def _exported(self, module: Any) -> list[str]:
        if not isinstance(module, Module):
            return []
        listed = self.held(module, "__all__")
        if isinstance(listed, list | tuple) and is_plain(listed):
            return list(map(str, listed))
        return [name for name in module.names if not name.startswith(("_", "<"))]

    def _takes_torch(self, module: Module) -> bool:
        """Beside a torch that they find too old, Hugging Face's packages hand out placeholders."""
        if not isinstance(test := module.names.get("is_torch_available"), Function):
            return True
        if (answer := truth_of(self.call(test, [], {}))) is False:
            raise Raised(PLACEHOLDER, at=f"{test.scope.file}:{test.node.lineno}")
        return bool(answer)

    def _lazily(self, module: Module, name: str) -> Any:
        """A module that imports on demand lists the same imports for type checkers."""
        if self._sources.has(f"{module.name}.{name}"):
            return self.load(f"{module.name}.{name}")
        blocks = (part for branch in module.for_type_checkers for part in branch.body)
        statements = [n for b in blocks for n in ast.walk(b) if isinstance(n, ast.ImportFrom)]
        starred = []
        for statement, alias in ((one, alias) for one in statements for alias in one.names):
            if (alias.asname or alias.name) == name:
                return self._take(self.load(_absolute(statement, module)), alias.name)
            starred += [_absolute(statement, module)] if alias.name == "*" else []
        # Stand-ins for what needs a missing package have the same names.
        real = (one for one in starred if not re.search(r"\.dummy_", one))
        definers = (self._sources.definer_of(name, within) for within in real)
        definer = next(filter(None, definers), None)
        return self._take(self.load(definer), name) if definer else UNKNOWN


def _absolute(statement: ast.ImportFrom, module: Module) -> str:
    name = "." * statement.level + (statement.module or "")
    with contextlib.suppress(ImportError):
        return importlib.util.resolve_name(name, str(module.names["__package__"]))
    return name.lstrip(".")
