"""Note that a program takes a port or talks to a server, which can be too brief for the host."""

from __future__ import annotations

import contextlib
import functools
from pathlib import Path
from typing import Any

from torchmatrix.probe.importing import after_import

SOCKET_MARK = "uses-sockets"


def watch_sockets(scratch: Path) -> None:
    def noting(method: Any) -> Any:
        @functools.wraps(method)
        def noted(connection: Any, address: Any) -> Any:
            # urllib3 binds any free port as it is imported, to see whether there is IPv6.
            if not (isinstance(address, tuple) and address[1:2] == (0,)):
                with contextlib.suppress(OSError):
                    (scratch / SOCKET_MARK).touch()
            return method(connection, address)

        return noted

    def install(module: Any) -> None:
        for name in ("bind", "connect", "connect_ex"):
            setattr(module.socket, name, noting(getattr(module.socket, name)))

    after_import("socket", install)
