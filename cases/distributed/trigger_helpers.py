"""What the triggers of several files share."""


def by_name(call):
    return f"it uses `{call.name.rpartition('.')[2]}`"
