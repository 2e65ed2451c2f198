from torchmatrix.probe.check.marks import trigger
from torchmatrix.probe.check.saving import contents_from
from torchmatrix.probe.saved.contents import SERIES


@trigger("load-refuses-old-format", calls="torch.load")
def file_is_in_old_format(call):
    """`torch.load` is given a file that is not in the zip format, and no `weights_only=False`."""
    is_open = call.keywords.get("weights_only") is False or call.argument(2, "pickle_module")
    contents = not (is_open or call.is_torchs) and contents_from(call.given["f"])
    return contents and contents.format == SERIES and "the file is not in the zip format"
