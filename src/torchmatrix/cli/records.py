"""Typed records of options. A field declares its option, so each is written once."""

import argparse
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from typing_extensions import Self, dataclass_transform
else:  # Python 3.10 lacks it, and only a type checker reads it

    def dataclass_transform(**_):
        return lambda cls: cls


@dataclass_transform(kw_only_default=True, frozen_default=True)
@dataclass(frozen=True)
class Options:
    """A frozen record. A field is an option of the same name, or another such record."""

    usage: ClassVar[str | None] = None  # of a command, in `--help`
    epilog: ClassVar[str | None] = None
    heading: ClassVar[str | None] = None  # of a group of options
    exclude_each_other: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True, eq=False, repr=False)(cls)

    @classmethod
    def add_to(cls, parser: argparse._ActionsContainer) -> None:
        parser = parser.add_argument_group(cls.heading) if cls.heading else parser
        parser = parser.add_mutually_exclusive_group() if cls.exclude_each_other else parser
        for one in fields(cls):
            if nested := _record(one.type):
                nested.add_to(parser)
            elif settings := dict(one.metadata):
                flags = settings.pop("flags", [f"--{one.name.replace('_', '-')}"])
                parser.add_argument(*flags, dest=one.name, **settings)

    @classmethod
    def read(cls, parsed: Mapping[str, Any]) -> "Self":
        values = {
            one.name: nested.read(parsed) if (nested := _record(one.type)) else parsed[one.name]
            for one in fields(cls)
        }
        return cls(**{name: tuple(v) if isinstance(v, list) else v for name, v in values.items()})


def flag(help: str, *flags: str, **settings: Any) -> Any:
    return _declared(flags, **{"action": "store_true", "help": help, **settings})


def option(metavar: str | None, help: str, *flags: str, **settings: Any) -> Any:
    return _declared(flags, metavar=metavar, help=help, **settings)


def repeated(metavar: str | None, help: str, *flags: str, **settings: Any) -> Any:
    return option(metavar, help, *flags, action="append", default=[], **settings)


def argument(metavar: str, help: str, **settings: Any) -> Any:
    return field(metadata={"flags": (), "metavar": metavar, "help": help, **settings})


def _declared(flags: tuple[str, ...], **settings: Any) -> Any:
    return field(metadata=settings | ({"flags": flags} if flags else {}))


def _record(annotation: Any) -> type[Options] | None:
    return annotation if hasattr(annotation, "add_to") else None
