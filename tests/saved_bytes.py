"""The bytes of saved files, made without torch."""

import io
import pickle
import zipfile

MAGIC = 0x1950A86A20F9469CFC6C


def pickled(value, protocol=2):
    return pickle.dumps(value, protocol)


def instance(module, name, state=None):
    making = f"c{module}\n{name}\n)".encode() + b"\x81"
    return b"\x80\x02" + making + (pickled(state)[2:-1] + b"b" if state else b"") + b"."


def layer(module, name, **attributes):
    state = {"training": False, "_parameters": {}, "_buffers": {}, "_modules": {}}
    return instance(f"torch.nn.modules.{module}", name, state | attributes)


def archive(data, compression=zipfile.ZIP_STORED, **members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as written:
        for name, content in {"data.pkl": data, "version": b"3\n", **members}.items():
            written.writestr(f"model/{name}", content)
    return file.getvalue()


def old_format(data, protocol=2):
    headers = (pickled(value, protocol) for value in (MAGIC, 1001, {"little_endian": True}))
    return b"".join(headers) + data + pickled([], protocol)
