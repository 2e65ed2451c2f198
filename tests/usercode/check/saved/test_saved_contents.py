import argparse
import io
import json
import random
import struct
import tarfile
import zipfile

import pytest
from saved_bytes import archive, instance, layer, old_format, pickled

from torchmatrix.probe.saved import contents as formats
from torchmatrix.probe.saved.contents import contents_of

NAMESPACE = {"args": argparse.Namespace(lr=0.1)}


def read(data):
    return contents_of(io.BytesIO(data))


@pytest.mark.parametrize("protocol", range(6))
def test_a_class_is_found_under_every_protocol_and_in_both_formats(protocol):
    data = pickled([NAMESPACE, argparse.FileType, {1}], protocol)
    for whole in (archive(data), archive(data, zipfile.ZIP_DEFLATED), old_format(data, protocol)):
        contents = read(whole)
        assert {"argparse:Namespace", "argparse:FileType"} <= set(contents.globals)
        assert not contents.fault
        assert not any(name.startswith("__builtin__") for name in contents.globals)


def test_nothing_in_a_file_is_run(tmp_path):
    target = tmp_path / "made"
    data = b"cos\nmkdir\n(V" + str(target).encode() + b"\ntR."
    assert read(archive(data)).globals == ("os:mkdir",)
    assert not target.exists()


def test_a_layers_attributes_include_its_parameters():
    contents = read(archive(layer("linear", "Linear", _parameters={"weight": 1}, size=2)))
    ((kind, attributes),) = contents.layers
    assert kind == "torch.nn.modules.linear:Linear"
    assert {"weight", "size", "training"} <= set(attributes)


class Hollow(io.RawIOBase):
    """A file with ten gigabytes of zeros in its middle, which counts what is read of it."""

    GAP = 10 << 30

    def __init__(self, head, tail):
        self.head, self.tail, self.at, self.count = head, tail, 0, 0

    def tell(self):
        return self.at

    def seek(self, offset, whence=0):
        self.at = offset + (0, self.at, len(self.head) + self.GAP + len(self.tail))[whence]
        return self.at

    def read(self, size):
        self.count += size
        assert self.count < 10_000
        past = self.at - len(self.head) - self.GAP
        data = (
            self.tail[past:][:size] if past >= 0 else self.head[self.at :][:size].ljust(size, b"\0")
        )
        self.at += len(data)
        return data


def test_an_array_of_ten_gigabytes_inside_the_pickle_is_not_read():
    head, _, tail = old_format(b"GAP").partition(b"GAP")
    head += b"\x80\x04\x8e" + struct.pack("<Q", Hollow.GAP)
    contents = contents_of(Hollow(head, b"0" + pickled(NAMESPACE, 4) + tail))
    assert (contents.globals, contents.fault) == (("argparse:Namespace",), "")


@pytest.mark.parametrize("whole", [archive(pickled(NAMESPACE)), old_format(pickled(NAMESPACE))])
def test_a_file_that_is_cut_anywhere_is_never_taken_for_whole(whole):
    for length in range(len(whole)):
        contents = read(whole[:length])
        assert contents.fault == formats.DAMAGED or contents.format in ("empty", "foreign")


def test_any_damage_gives_an_answer_and_no_error():
    draw = random.Random(0)
    data = layer("linear", "Linear", more=[NAMESPACE, {1}, b"x", 1.5])
    wholes = [archive(data), archive(data, zipfile.ZIP_DEFLATED), old_format(data)]
    wholes += [old_format(pickled([NAMESPACE, {1}], protocol), protocol) for protocol in (0, 5)]
    faults = set()
    for whole in wholes * 400:
        damaged = bytearray(whole)
        for _ in range(draw.randint(1, 4)):
            damaged[draw.randrange(len(whole))] = draw.randrange(256)
        faults.add(json.loads(json.dumps(read(bytes(damaged))))[1])
    assert faults >= {"", formats.DAMAGED}


@pytest.mark.parametrize(
    "data",
    [
        b"N" + b"\x85" * 50_000,  # nested tuples
        b"]" * 50_000 + b"a" * 49_999,  # nested lists
        b"N" + b"2\x86" * 1000,  # a tuple of 2 ** 1000 leaves
        b"Nr\xff\xff\xff\xff",  # the last place of the memo
    ],
    ids=["tuples", "lists", "doubling", "memo"],
)
def test_hostile_nesting_is_followed_to_its_end(data):
    contents = read(archive(b"\x80\x02" + data + b"0" + instance("argparse", "Namespace")))
    assert (contents.globals, contents.fault) == (("argparse:Namespace",), "")


def test_an_endless_pickle_is_given_up(monkeypatch):
    monkeypatch.setattr(formats, "_MOST_OPCODES", 1000)
    contents = read(archive(pickled([NAMESPACE, *range(5000)])))
    assert (contents.globals, contents.fault) == (("argparse:Namespace",), formats.TOO_LONG)


def tar_of(*names):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as written:
        for name in names:
            written.addfile(tarfile.TarInfo(name))
    return file.getvalue()


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"import os; os.getcwd()\n", formats.FOREIGN),
        (b"../src\n/home/me/torch\n", formats.FOREIGN),
        (b"const torch = require('torch')\nexport default torch\n", formats.FOREIGN),
        (random.Random(0).randbytes(4096), formats.FOREIGN),
        (pickled(NAMESPACE), formats.FOREIGN),
        (tar_of("images/1.png"), formats.FOREIGN),
        (tar_of("sys_info", "pickle", "tensors", "storages"), formats.TAR),
        (layer("activation", "GELU"), formats.PICKLE),
        (archive(b"", **{"constants.pkl": b""}), formats.TORCHSCRIPT),
        (archive(b"", archive_format=b"pt2"), formats.EXPORTED),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", formats.POINTER),
        (struct.pack("<Q", 2) + b"{}", formats.SAFETENSORS),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_format_is_told_by_the_bytes(data, expected):
    assert read(data).format == expected
