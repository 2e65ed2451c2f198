"""What a finding says about its edit."""

from collections.abc import Sequence
from dataclasses import dataclass

from torchmatrix.display.data import Json


@dataclass(frozen=True)
class Offer:
    """Either an `edit`, or the `reason` why there is none."""

    edit: str = ""
    risk: str = ""
    price: str = ""
    reason: str = ""
    is_asked_for: bool = False  # the user wants edits, and so wants to hear the reason

    @property
    def mark(self) -> str:
        return "" if not self.edit else " [*?]" if self.risk else " [*]"

    @property
    def text(self) -> str:
        if not self.edit:
            return f"Not edited: {self.reason}" if self.is_asked_for else ""
        label = "Unsafe edit" if self.risk else "Edit"
        notes = [self.risk, self.price and f"Price: {self.price}"]
        return " ".join(filter(None, [f"{label}: {self.edit}.", *notes]))

    def among(self, advice: Sequence[str], *, everything: bool = False) -> list[str]:
        """The edit itself takes the place of advice on what to do by hand."""
        cause = [text for text in advice if text.startswith("Cause")]
        pointers = [text for text in advice if text.startswith("For the code")]
        by_hand = [text for text in advice if text not in cause + pointers]
        own = [self.text, *by_hand * everything] if self.edit else [*by_hand, self.text]
        return [*cause, *filter(None, own), *pointers]

    def as_data(self) -> Json:
        fix = {"edit": self.edit, "safe": not self.risk}
        fix |= {"risk": self.risk or None, "price": self.price or None}
        return {"fix": fix if self.edit else None, "no_fix": self.reason or None}
