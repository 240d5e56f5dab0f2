"""What a compiler claims. Generators aim inside it, and the oracle judges by it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Profile:
    operators: frozenset[str] | None = None
    """By graphrift's names or the dialect's own. None is all of them."""
    dtypes: frozenset[str] | None = None
    """Of inputs, constants and results. None is all of them."""
    precision: str | None = None
    """The float dtype to which it may round any wider float."""
    unsupported: tuple[str, ...] = ()
    """Regular expressions for deliberate refusals, searched in `ErrorType: message`."""
    beyond: float = 0.0
    """The share of a campaign's cases that ignore `operators` and `dtypes`, for a compiler that takes the
    rest now and then."""

    @property
    def narrow(self) -> bool:
        """Whether some graphs lie outside it."""
        return self.operators is not None or self.dtypes is not None
