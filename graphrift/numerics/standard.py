"""What an implementation answers for."""

from dataclasses import dataclass

PROMISES = {
    "nan": "NaN and infinities in arithmetic",
    "nan-order": "NaN in minima, maxima and activations",
    "times-zero": "the NaN that zero times NaN or infinity gives",
    "specified": "the special values that ONNX specifies",
    "signed-zero": "the sign of zero",
    "large": "large operands of one operator",
    "tiny": "tiny results of one operator",
    "quotient": "floor division and remainders next to a whole quotient",
    "wrap-unsigned": "wrap-around in unsigned arithmetic and narrowing casts",
    "wrap-int32": "wrap-around in int32 and int64 addition, subtraction and multiplication",
    "wrap": "wrap-around in any integer arithmetic",
}


@dataclass(frozen=True)
class Standard:
    promises: frozenset[str] = frozenset(PROMISES)
    precision: str | None = None
    """The float dtype to which it may round any wider float."""

    def __str__(self) -> str:
        return " ".join([*sorted(self.promises), self.precision or ""]).strip()

    @classmethod
    def parse(cls, text: str) -> "Standard":
        words = set(text.split())
        return cls(frozenset(words & PROMISES.keys()), min(words - PROMISES.keys(), default=None))


STRICT = Standard()
LENIENT = Standard(frozenset())
ORDINARY = Standard(frozenset(("specified", "large", "wrap-unsigned")))
"""What a framework's plain kernels are held to, where no compiler is being judged."""
