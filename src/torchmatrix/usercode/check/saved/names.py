"""Which files are taken for saved ones, before they are read."""

import os
import re
from pathlib import Path

from torchmatrix.files import head_of

_SUFFIXES = (
    *(".pt", ".pth", ".ckpt", ".bin", ".pkl", ".pickle", ".ts", ".jit", ".torchscript", ".ptl"),
    *(".pth.tar", ".pt.tar", ".ckpt.tar", ".th", ".torch", ".model", ".chkpt", ".pyth", ".t7"),
)
_OTHERS = (".safetensors", ".pt2", ".tar")  # only worth a word to a user who names one
_MAGIC = (b"\x80\2", b"\x80\3", b"\x80\4", b"\x80\5", b"version https://git-lfs")
_TORCHS_NUMBER = 0x1950A86A20F9469CFC6C.to_bytes(10, "little")  # it starts the old format
# Not every file is opened, since a folder may hold millions of images.
_VAGUE_NAME = re.compile(
    r"[^.]+|.*\.(?:\d+|tar|weights?|params|state|chk|save|dat|best|last|latest)"
    r"|.*\.(?:pth?|ckpt|checkpoint)(?:[._-][^.]*)?"
)
_HEAD = 512


def may_be_saved(path: str) -> bool:
    """For a file in a folder. Others use these suffixes too, so its bytes have the last word."""
    name = os.path.basename(path).lower()  # noqa: PTH119
    if name.endswith(_SUFFIXES):
        return True
    if not _VAGUE_NAME.fullmatch(name):
        return False
    head = head_of(Path(path), _HEAD)
    return _TORCHS_NUMBER in head[:32] or (head.startswith(b"PK\3\4") and b"/data.pkl" in head)


def is_saved_file(path: Path) -> bool:
    """For a file that the user has named, which may have any suffix."""
    if not path.is_file():
        return False
    if path.name.lower().endswith(_SUFFIXES + _OTHERS):
        return True
    head = head_of(path, _HEAD)
    return head.startswith(_MAGIC) or (head.startswith(b"PK\3\4") and b"/data" in head)
