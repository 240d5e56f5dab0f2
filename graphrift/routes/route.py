"""A route is a list of named stages of source text, and a baseline to hold it against."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias

from graphrift.emit import DIALECTS
from graphrift.emit.program import Program
from graphrift.ir.types import Dialect
from graphrift.routes.environment import OWN, Environment
from graphrift.routes.profile import Profile

# The compiler options of one case. One that is absent has its default.
Options: TypeAlias = Mapping[str, Any]

# The option that lists the passes to switch off. Where it is present, even if empty, the stages read the
# list from the global `OFF`, so that a repro can flip the switch.
OFF = "off"

LAST_WORDS = r"^killed by [\w ]+: [^\n]+"
"""A `cause`: a program that says what went wrong before it dies of a signal has one bug for each saying."""

CHEAP = 0.05
"""On a route that costs less than this a case, triage and feedback do not economize."""


# Without slots, which take several times as long to pickle. Stages go to a worker with every case.
@dataclass(frozen=True)
class Stage:
    """Python statements that take `model` and `feeds` a step further.

    The stages of a route share their variables. The last leaves `results`: for each feed, a list of the
    outputs as arrays. Any stage may leave `fired`, the names of the passes that changed the model.
    """

    name: str
    """frontend, optimize, compile or run."""
    system: str
    """The project that answers for a failure here."""
    code: str
    imports: tuple[str, ...] = ()
    definitions: str = ""
    """Top-level source that the code needs."""
    refusals: tuple[str, ...] = ()
    """Regular expressions for deliberate refusals, searched in `ErrorType: message`."""
    headlines: tuple[str, ...] = ()
    """Regular expressions whose first group is the telling part of a long error. The first match counts."""
    cause: str = ""
    """A regular expression for errors that are all one bug, whichever operator they are about."""
    symptom: str = "crash"
    """What an exception here means: `invalid-output` in a stage that checks another one's work."""
    only_with: str = ""
    """The stage is left out for a model whose text lacks this, which keeps most repros short."""
    otherwise: "Stage | None" = None
    """What takes its place then."""
    bookkeeping: bool = False
    """The stage only observes, so a repro leaves it out and its failure is graphrift's own."""
    plain: "Stage | None" = None
    """What a person would write in its place, on public APIs and defaults. `minimal.py` tries that first."""
    shows: "Stage | None" = None
    """Run in its place, this leaves the text of the optimized graph as the only item of `fired`."""
    rival: "Stage | None" = None
    """Where this and the later stages only execute a tool's output: another runtime, in their place."""
    objections: tuple[str, ...] = ()
    """Regular expressions for errors that say the model is invalid, for which the route's project answers."""

    def refuses(self, error: str) -> bool:
        return any(re.search(pattern, error, re.DOTALL) for pattern in self.refusals)

    def headline(self, error: str) -> str:
        matches = (re.search(pattern, error, re.DOTALL) for pattern in self.headlines)
        return next((match[1].strip() for match in matches if match), error)


Stages: TypeAlias = Callable[[Options], Sequence[Stage]]


class Baseline(NamedTuple):
    label: str
    stages: tuple[Stage, ...]


class Packing(NamedTuple):
    """How a compiler whose cost is mostly a fixed one gets several graphs at a time."""

    graphs: int
    nodes: int
    """A pack is full with that many graphs, or with that many nodes."""
    sizes: tuple[int, ...]
    """The nodes to ask of each graph. A pack draws one of these."""
    share: float
    """Of the cases that could be packs. The others stay alone, since packing changes what is fused."""
    options: Options
    """What a pack has in place of the options that were drawn."""
    emphasis: Mapping[str, float] = MappingProxyType({})
    """Factors on the weights of generators, by their groups."""
    sweep: str = ""
    """A generator that fills every few packs, and then takes its subjects in turn and not by chance."""


class Handover(NamedTuple):
    """A switch that is the whole work of an ONNX route."""

    switch: str
    route: str
    stages: Stages
    """They leave `fired`, whose only item is the model that it gets, in hex, and its feeds as `results`."""


class Measured(NamedTuple):
    """A user's file whose lines are measured."""

    path: str
    text: str
    stages: tuple[Stage, ...]
    """They leave `fired`: the lines that have run in their worker so far."""


@dataclass(frozen=True)
class Placement:
    """How a route and its baseline get onto a GPU."""

    program: Callable[[Program, str], Program]
    """For a kind of device, such as `cuda`."""
    stages: Callable[[tuple[Stage, ...], bool], tuple[Stage, ...]]
    """The flag tells a baseline's from the route's own."""
    probe: Stage
    """It raises, with the reason, if the framework cannot use the device."""
    own_kernels: bool = False
    """It makes other code there, so a wrong result is not the bug that looks the same on the CPU."""
    cpu_options: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Route:
    name: str
    dialect: Dialect
    system: str
    """The project under test, which answers for a wrong result."""
    summary: str
    stages: Stages
    baseline: Baseline
    """The source framework with its optimizations off."""
    packages: tuple[str, ...]
    """The distributions that it needs. `a|b` means either."""
    extra: str = ""
    """The extra of graphrift that installs them."""
    options: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """Each option's values, the default first. A campaign draws evenly, so a repeated value is likelier."""
    passes: Stages | None = None
    """Stages that leave `fired`: the passes that changed this model, or that may have."""
    switches: Stages | None = None
    """Stages that leave `fired`: every name that `OFF` could take for this model. By default, `passes`."""
    catalogue: Stages | None = None
    """Stages that leave `fired`: all that `passes` could ever report, so that the idle ones can be listed."""
    switches_need_restart: bool = False
    """`OFF` takes effect only in a new process."""
    second_opinion: Baseline | None = None
    """An independent implementation, which settles a dispute between the reference and the baseline."""
    builds_on: str | None = None
    """A route whose work this one starts with. A failure that shows there too belongs there."""
    builds_with: Options = field(default_factory=dict)
    """The options under which that route does the same work."""
    stands_for: str | None = None
    """A slow route that this one imitates, with some of its options and switches. A failure here is a finding
    only if it shows there too, and the repro is that route's."""
    twin: str | None = None
    """A route to the same compiler from another dialect. A failure that shows there too is one finding."""
    handover: Handover | None = None
    """A failure that this switch cures, and that its route shows too, is one finding."""
    backward: bool = False
    """Whether it compiles gradients."""
    opsets: tuple[int, ...] = (18,)
    symbolic: bool = True
    """Whether it can take a graph with symbolic sizes."""
    profile: Profile = field(default_factory=Profile)
    spared: Sequence[tuple[str, str]] = ()
    """Default optimizations that it switches off, each after the operator that it is about, if any."""
    themes: Mapping[str, float] = field(default_factory=dict)
    """Factors on the weights of the patterns in these files, for a route that rewrites little else."""
    cost: float = 0.01
    """About how many CPU seconds a case takes. It sizes batches and the effort of triage."""
    least_share: float = 0.0
    """Of a campaign's time, however many other routes there are. For the compilers that most people use."""
    packing: Packing | None = None
    timeout: float = 30.0
    """Seconds that one case may take."""
    worker: str = ""
    """Routes that name the same worker share a process. By default, those of one system do."""
    obstacle: Callable[[Environment], str | None] = lambda environment: None
    """Anything else that is missing, such as a C++ compiler, and how to get it."""
    optional: bool = False
    """Left out of `graphrift[all]`."""
    external: bool = False
    """It comes from a user's pass or plugin, and so may get even the simplest graph wrong."""
    measured: Measured | None = None
    placement: Placement | None = None
    """Without one it runs only on the CPU."""
    environment: Environment = OWN
    against: Environment | None = None
    """With this, only what is right there is a failure."""

    @property
    def there(self) -> "Route":
        """The same route in the environment that it is held against."""
        return replace(self, environment=self.against or self.environment, against=None)

    @property
    def process(self) -> str:
        return self.worker or self.system

    def missing(self) -> str | None:
        """Why the route cannot run here and what to do about it, if it cannot."""
        environment = self.environment
        absent = [package.split("|")[0] for package in self.packages if not environment.versions(package)]
        if absent:
            wanted = f'"graphrift[{self.extra}]"' if self.extra and not environment.path else " ".join(absent)
            return f"needs {', '.join(absent)}: {environment.pip} install {wanted}"
        if DIALECTS[self.dialect].onnx_model and not OWN.version("onnx"):
            return "needs onnx beside graphrift too, which writes the models with it: pip install onnx"
        if self.against and (reason := self.there.missing()):
            return reason
        return self.obstacle(environment)

    def versions(self) -> dict[str, str]:
        return self.environment.versions(*self.packages)


def option(options: Options, choices: Mapping[str, Sequence[Any]], name: str) -> Any:
    return options.get(name, choices[name][0])
