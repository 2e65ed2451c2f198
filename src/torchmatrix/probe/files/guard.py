"""In a mirror: before Python or torch writes, give it the run's own file, or refuse."""

from __future__ import annotations

import contextlib
import errno
import functools
import os
import re
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

from torchmatrix.probe.files.links import cut, mirrored, target_of
from torchmatrix.probe.importing import after_import
from torchmatrix.probe.lines import append_line

REFUSED = "refused"  # a file with a line for each path, and whether a write was surely meant
# Audit events. The first alter an entry of a folder, and the others what a path leads to. Each
# has the places of its paths among its arguments, with those of the folders they are relative to.
_ALTER_AN_ENTRY = {
    "os.remove": [(0, 1)],
    "os.rename": [(0, 2), (1, 3)],
    "os.symlink": [(1, 2)],
    "os.link": [(1, 3)],
}
_ALTER_A_FILE = {
    "os.link": [(0, 2)],
    "os.mkdir": [(0, 2)],
    "os.rmdir": [(0, 1)],
    "os.chmod": [(0, 2)],
    "os.chown": [(0, 3)],
    "os.utime": [(0, 3)],
    "os.truncate": [(0, 2)],
    "os.setxattr": [(0, 4)],
    "os.removexattr": [(0, 2)],
    "shutil.rmtree": [(0, 1)],
}
_EVENTS = {"open", "os.chdir", "sqlite3.connect", *_ALTER_AN_ENTRY, *_ALTER_A_FILE}
# These open their file in compiled code, which gives no audit event.
_COMPILED_WRITERS = [
    ("torch.serialization", "_open_zipfile_writer", 0),
    ("torch.jit._script", "RecursiveScriptModule.save", 1),
    ("torch.jit._script", "RecursiveScriptModule._save_for_lite_interpreter", 1),
    ("torch", "_C.ScriptFunction.save", 1),
    ("torch.package", "PackageExporter.__init__", 1),
    ("safetensors", "serialize_file", 1),
    ("h5py", "File.__init__", 1),
]
# The target of a redirection, or the last word of a command that writes there.
_WRITTEN_BY_A_COMMAND = re.compile(
    r""">\s*["']?([^\s"';&|)]+)|\b(?:cp|mv|rm|ln|mkdir|touch|tee|rsync|install|unzip|ffmpeg) """
    r"""(?:[^;&|>]*? )??["']?([^\s"';&|>)]+)["']?\s*(?:$|[;&|)]|\d?>)"""
)
_ALWAYS_WRITABLE = [Path("/dev"), Path("/proc")]


class Guard:
    """`settings` come from protection/mirror.py. Refusals are noted in `scratch`."""

    def __init__(self, settings: dict[str, Any], scratch: Path) -> None:
        self._mirror, self._notes = Path(settings["mirror"]), scratch / REFUSED
        self._writable = [*map(Path, settings["writable"]), *_ALWAYS_WRITABLE]
        self._is_confined = settings["is_confined"]
        self._busy = threading.local()

    def install(self) -> None:
        sys.path[:] = map(self._in_mirror, sys.path)  # an editable install, or PYTHONPATH
        hear = self._hear

        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event in _EVENTS:
                hear(event, arguments)

        sys.addaudithook(hook)
        if self._is_confined:
            self._watch_children()
        for module, name, position in _COMPILED_WRITERS:
            after_import(module, functools.partial(self._watch_writer, name, position))

    def _watch_children(self) -> None:
        """The kernel tells nobody of a refusal, and a child's own message may be hidden."""
        wait, system = subprocess.Popen.wait, os.system

        @functools.wraps(wait)
        def waited(child: Any, *arguments: Any, **options: Any) -> Any:
            return self._after_child(child.args, wait(child, *arguments, **options))

        subprocess.Popen.wait = waited  # type: ignore[method-assign, assignment]
        os.system = functools.wraps(system)(
            lambda command: self._after_child(command, system(command))
        )

    def _after_child(self, command: Any, code: int) -> int:
        line = " ".join(map(str, command)) if isinstance(command, (list, tuple)) else str(command)
        for target in _WRITTEN_BY_A_COMMAND.finditer(line) if code else ():
            real = self._real(Path(target[1] or target[2]).absolute(), itself=True)
            if not self._is_writable(real):
                append_line(self._notes, [str(real), True])
        return code

    def _in_mirror(self, entry: str) -> str:
        own = mirrored(Path(entry), self._mirror)
        return (
            str(own)
            if Path(entry).is_absolute() and own.is_dir() and own.resolve() == own
            else entry
        )

    def _watch_writer(self, name: str, position: int, module: Any) -> None:
        *path, attribute = name.split(".")
        with contextlib.suppress(AttributeError, TypeError):
            holder = functools.reduce(getattr, path, module)
            write = getattr(holder, attribute)

            @functools.wraps(write)
            def guarded(*arguments: Any, **options: Any) -> Any:
                target = [*arguments[position:], options.get("f", options.get("name"))][0]
                is_hdf5 = module.__name__ == "h5py"
                mode = [*arguments[2:], options.get("mode", "r")][0] if is_hdf5 else "w"
                if mode not in ("r", None):
                    self._before_write(target, keep_content=mode != "w")
                return write(*arguments, **options)

            setattr(holder, attribute, guarded)

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            if arguments[2] & (os.O_WRONLY | os.O_RDWR | os.O_TRUNC | os.O_CREAT):
                self._before_write(arguments[0], keep_content=not arguments[2] & os.O_TRUNC)
        elif event == "os.chdir":  # through a link, the process would be in the user's folder
            self._before_write(arguments[0], is_refused=False)
        elif event == "sqlite3.connect":
            self._before_database(os.fsdecode(arguments[0]))
        for events in (_ALTER_AN_ENTRY, _ALTER_A_FILE):
            for path, folder in events.get(event, ()):
                if arguments[folder : folder + 1] in ((), (-1,), (None,)):
                    is_harmless = event == "os.mkdir" and os.path.lexists(arguments[path])
                    self._before_write(
                        arguments[path], itself=events is _ALTER_A_FILE, is_refused=not is_harmless
                    )

    def _before_database(self, name: str) -> None:
        """Where the kernel refuses a write, SQLite still opens the file for reading."""
        path, _, query = name[5:].partition("?") if name.startswith("file:") else (name, "", "")
        if path not in ("", ":memory:") and "mode=ro" not in query and "mode=memory" not in query:
            with contextlib.suppress(*[PermissionError] * self._is_confined):
                self._before_write(path, is_sure=not self._is_confined)

    def _before_write(
        self,
        given: object,
        *,
        itself: bool = True,
        keep_content: bool = True,
        is_refused: bool = True,
        is_sure: bool = True,
    ) -> None:
        if getattr(self._busy, "is_set", False) or not isinstance(given, (str, bytes, os.PathLike)):
            return
        self._busy.is_set = True
        try:
            path = Path(os.fsdecode(given)).absolute()
            is_bytecode = "__pycache__" in path.parts  # Python does well without
            if not is_bytecode and not self._is_writable(self._real(path, itself)):
                for step in [*reversed(path.parents), *([path] if itself else [])]:
                    self._cut_links(step, keep_content)
            real = self._real(path, itself)
            if is_refused and not self._is_writable(real):
                if not is_bytecode:
                    append_line(self._notes, [str(real), is_sure])
                raise PermissionError(errno.EACCES, "Permission denied by torchmatrix", str(real))
        finally:
            self._busy.is_set = False

    def _cut_links(self, step: Path, keep_content: bool) -> None:
        """A link may lead to another in the mirror before one leads out."""
        step = self._real(step, itself=False)
        while self._mirror in step.parents and (target := target_of(step)) and step.exists():
            target = self._real(target, itself=False)
            if self._mirror not in target.parents:
                cut(step, self._mirror.parent, keep_content)
                return
            step = target

    def _real(self, path: Path, itself: bool) -> Path:
        if itself or path.name == "..":
            return Path(os.path.realpath(path))
        return Path(os.path.realpath(path.parent), path.name)

    def _is_writable(self, path: Path) -> bool:
        if str(path).upper().startswith(("\\\\.\\", "NUL")):  # the devices and pipes of Windows
            return True
        return any(folder == path or folder in path.parents for folder in self._writable)
