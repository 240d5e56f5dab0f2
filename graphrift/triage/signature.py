"""What makes two failures the same bug: a key that both have."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from graphrift.cases.case import Case
from graphrift.ir.types import NUMPY
from graphrift.oracles.verdict import Trial, Verdict
from graphrift.routes.shared_code import shared_cause, shared_error, shared_names, shared_skeleton
from graphrift.triage.needs import needs_of_error, needs_of_trial
from graphrift.triage.normalize import normalize
from graphrift.triage.privacy import scrub

PATTERN = 5
"""So many distinct operators are a fusion's pattern."""
_PRODUCTS = ("mul", "div", "pow", "reciprocal")
_UNLIKE = "unlike "


@dataclass(frozen=True)
class Signature:
    """It has no route, seed or shape in it, so one bug has one signature wherever it shows."""

    system: str
    stage: str
    symptom: str
    error: str
    """The normalized message and the place that raised it, if the system raised one itself."""
    blame: tuple[str, ...]
    ops: tuple[str, ...]
    """The skeleton: the reduced case's distinct operators, sorted."""
    forks: int = 0
    """The intermediate values with more than one use."""
    needs: tuple[str, ...] = ()
    """What else the reducer could not take away, sorted."""
    aliases: tuple[str, ...] = ()
    """The keys of other failures that an experiment has shown to be this bug."""

    @classmethod
    def of(cls, verdict: Verdict, trial: Trial, blame: Sequence[str] = ()) -> "Signature":
        ops = tuple(sorted({operation.op for operation in trial.case.operations()}))
        if error := scrub(error_of(verdict)):
            forks, needs = 0, needs_of_error(error, scrub(verdict.failure.detail) if verdict.failure else "")
        else:
            forks, needs = _count_forks(trial.case), needs_of_trial(trial)
            placement, device = trial.route.placement, trial.route.environment.device_kind
            if device and placement and placement.own_kernels:
                needs = tuple(sorted((*needs, f"device={device}")))
        passes = tuple(sorted(blame))
        return cls(verdict.system, verdict.stage, verdict.symptom, error, passes, ops, forks, needs)

    @cached_property
    def own_keys(self) -> frozenset[str]:
        """An error says what is wrong, and the operators around it are incidental. It has a key for each
        blamed pass. Any other failure has only its reduced case to speak for it, so all of that counts."""
        if self.error:
            passes = self.blame or ("",)
            return frozenset(_digest(self.system, self.error, name, *self.needs) for name in passes)
        case = (*self.ops, *"Y" * self.forks, "/", *self.needs)
        return frozenset({_digest(self.system, self.symptom, *self.blame, "/", *case)})

    @cached_property
    def keys(self) -> frozenset[str]:
        blame, needs = (shared_names(self.system, names) for names in (self.blame, self.needs))
        ops, needs = shared_skeleton(self.system, self.symptom, self.ops, blame, needs)
        forms = {self, replace(self, blame=blame, needs=needs, ops=ops)}
        keys = {
            key for form in forms for key in (*form.own_keys, *form._in_any_dtype(), *form._in_any_spelling())
        }
        if cause := shared_error(self.error):
            keys.add(_digest(self.system, "/after any pass/", cause, *self.needs))
        words = self.error.partition(" @ ")[0]
        if cause := shared_cause(blame, self.system, self.symptom, words, *self.ops, *needs):
            rest = (need for need in needs if need not in NUMPY and not need.startswith("several "))
            keys.add(_digest(self.system, "/among any operators/", cause, *rest))
        return frozenset(keys.union(self.aliases))

    def _in_any_dtype(self) -> list[str]:
        """A rule that promotes wrongly does so for many mixtures, and no usual dtype shows it."""
        if self.symptom != "wrong-dtype" or self.error or not self.blame:
            return []
        needs = (need for need in self.needs if need not in NUMPY)
        return [_digest(self.system, self.symptom, *self.blame, "/", *self.ops, "/any dtype/", *needs)]

    def _in_any_spelling(self) -> frozenset[str]:
        """A fusion takes a square as a power or a product, and a quotient with or without a reciprocal."""
        if self.error or not self.blame or len(self.ops) < PATTERN:
            return frozenset()
        ops = tuple(op for op in self.ops if op not in _PRODUCTS)
        needs = tuple(need for need in self.needs if need.removeprefix("several ") not in _PRODUCTS)
        return replace(self, ops=(*ops, "/any product/"), needs=needs).own_keys

    @property
    def id(self) -> str:
        system = re.sub(r"[^a-z0-9]+", "-", self.system.lower()).strip("-")[:24] or "route"
        return f"{system}-{min(self.own_keys)[:8]}"

    def same_bug(self, other: "Signature") -> bool:
        return not self.keys.isdisjoint(other.keys)

    def needing(self, *needs: str) -> "Signature":
        """Narrower by these needs. What was shown of the wider failure says nothing of this one."""
        return replace(self, needs=tuple(sorted({*self.needs, *needs})), aliases=())

    def unlike(self, fixed: Sequence["Signature"]) -> "Signature":
        """A failure that looks like these bugs, whose own examples are right by now, is another bug."""
        return self.needing(*(f"{_UNLIKE}{other.id}" for other in fixed)) if fixed else self

    @cached_property
    def looks(self) -> frozenset[str]:
        """The keys that a further hit has, before anything is known of the earlier bugs' examples."""
        needs = tuple(need for need in self.needs if not need.startswith(_UNLIKE))
        return self.keys if needs == self.needs else replace(self, needs=needs).keys


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:16]


def _count_forks(case: Case) -> int:
    """Being an output is a use."""
    operations = case.operations()
    uses = Counter([*case.output_names(), *(name for each in operations for name in set(each.inputs))])
    return sum(uses[name] > 1 for each in operations for name in each.outputs)


def error_of(verdict: Verdict) -> str:
    """Empty for a wrong result, a signal or a hang, and for an invalid model, whose message is about
    whichever node the checker tripped over and not about the rewrite that broke it."""
    failure = verdict.failure
    if verdict.cause:
        return normalize(verdict.cause)
    if failure is None or failure.kind != "exception" or verdict.symptom != "crash":
        return ""
    # The minimum and the maximum are written as twins, with the same gaps.
    origin = re.sub(r"(?<![A-Za-z])max(?![A-Za-z])", "min", failure.origin)
    origin = re.sub(r"^[a-z0-9]{32,}\.py", "generated.py", origin)  # It is named by the hash of its code.
    return f"{normalize(verdict.message)} @ {origin}".removesuffix(" @ ")
