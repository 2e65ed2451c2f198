"""What the triggers of several files share."""


def spellings(*names):
    """Also where this torch lacks them, which `op` would leave out."""
    return [f"{holder}.{name}" for name in names for holder in ("torch", "torch.Tensor")]
