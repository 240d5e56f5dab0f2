"""From the shared options to a campaign, and from its ledger to an exit status."""

import shlex
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from graphrift.campaign.aim import check_names
from graphrift.campaign.coordinator import Campaign, Schedule, conduct
from graphrift.campaign.crew import Crew, ProcessCrew, default_jobs
from graphrift.campaign.ledger import Ledger
from graphrift.campaign.selection import choose_routes
from graphrift.errors import HarnessError, UsageError
from graphrift.extensions.command import Command
from graphrift.extensions.devices import read_device
from graphrift.extensions.loading import Extensions, UserFile
from graphrift.extensions.torch_backend import read_backend
from graphrift.loaders.profile_file import ProfileFile
from graphrift.reports.shortfalls import why_untested
from graphrift.reports.terminal import Terminal
from graphrift.routes.environment import OWN, Environment
from graphrift.routes.profile import BadClaim
from graphrift.routes.route import Route
from graphrift.runner.workers import Limits
from graphrift.triage.known import Known, load_known

JOBS_ON_A_GPU = 4
"""By default. A job has up to three workers there, and each holds about half a GiB of its memory."""


@dataclass(frozen=True)
class Session:
    """The values of the options in `options.py`."""

    routes: Sequence[str] = ()
    plugins: Sequence[str] = ()
    onnx_passes: Sequence[str] = ()
    fx_passes: Sequence[str] = ()
    torch_backends: Sequence[str] = ()
    commands: Sequence[str] = ()
    profile: Path | None = None
    strict_values: bool = False
    python: str | None = None
    against: str | None = None
    device: str = "cpu"
    known: Path | None = None
    no_known: bool = False
    jobs: int | None = None
    timeout: float | None = None
    memory: int | None = None
    out: Path | None = None
    exit_zero: bool = False

    @cached_property
    def _profile_file(self) -> ProfileFile | None:
        return ProfileFile.read(self.profile) if self.profile else None

    @cached_property
    def extensions(self) -> Extensions:
        return Extensions(
            tuple(map(UserFile.read_function, self.onnx_passes)),
            tuple(map(UserFile.read_function, self.fx_passes)),
            tuple(map(UserFile.read, self.plugins)),
            environment=OWN if self.python is None else Environment.at(self.python),
            against=None if self.against is None else Environment.at(self.against),
            torch_backends=tuple(map(read_backend, self.torch_backends)),
            commands=tuple(map(Command.read, self.commands)),
            profile=self._profile_file.profile if self._profile_file else None,
            strict_values=self.strict_values,
            device=read_device(self.device),
        )

    @property
    def extension_arguments(self) -> str:
        """The options that brought the extensions, for a command that repeats a case."""
        given = {"--plugin": self.plugins, "--onnx-pass": self.onnx_passes, "--fx-pass": self.fx_passes}
        given |= {"--torch-backend": self.torch_backends, "--command": self.commands}
        given["--profile"] = [str(self.profile)] if self.profile else []
        given |= {
            flag: [value]
            for flag, value in {"--python": self.python, "--against": self.against}.items()
            if value
        }
        given["--device"] = [device] if (device := self.extensions.device) else []
        words = (f"{flag} {shlex.quote(value)} " for flag, values in given.items() for value in values)
        return "".join(words) + "--strict-values " * self.strict_values

    @property
    def limits(self) -> Limits:
        return Limits(memory=self.memory << 20 if self.memory else Limits.memory, timeout=self.timeout)

    def known_findings(self) -> Sequence[Known]:
        if self.known and self.no_known:
            raise UsageError("--known and --no-known exclude each other")
        return () if self.no_known else load_known(self.known)

    def campaign(
        self,
        command: str,
        *,
        seed: int = 0,
        seconds: float = float("inf"),
        unfit: Callable[[Route], str | None] = lambda route: None,
    ) -> Campaign:
        routes, skipped = choose_routes(self.routes, self.extensions, unfit)
        self._check_operators(routes)
        out = self.out or Path("reports", f"{command}-{time.strftime('%Y%m%d-%H%M%S')}")
        known, resumes = self.known_findings(), command != "conformance"  # Its cells name their findings.
        return Campaign(command, routes, out, seed, seconds, self.extensions, known, skipped, resumes)

    def _check_operators(self, routes: Sequence[Route]) -> None:
        if (file := self._profile_file) and file.profile.operators:
            try:
                return check_names(file.profile.operators, routes)
            except BadClaim as error:
                raise file.mistake(error) from error
        for route in routes:
            try:
                check_names(route.profile.operators or (), [route])
            except BadClaim as error:
                raise UsageError(f"the route {route.name}: {error}") from error

    def run(
        self, campaign: Campaign, schedule: Callable[[Ledger], Schedule], crew: Crew | None = None
    ) -> Ledger:
        """Conduct the campaign in front of the user."""
        with Terminal() as terminal:
            ledger = campaign.open(terminal)
            for name, reason in campaign.skipped.items():
                terminal.say(f"skipping {name}, which {reason}", "dim")
            device = campaign.extensions.device
            jobs = self.jobs or (min(default_jobs(), JOBS_ON_A_GPU) if device else default_jobs())
            where = f" on {device}" * bool(device)
            terminal.say(f"{campaign.command}: {', '.join(ledger.run.routes)}{where}; seed {campaign.seed}")
            planned = schedule(ledger)
            conduct(
                campaign,
                ledger,
                planned,
                crew or ProcessCrew(jobs, self.limits),
                terminal,
            )
            for route in campaign.routes:
                if route.external and (tally := ledger.run.routes[route.name]).traced:
                    fired = ", ".join(f"{name} {n:,}" for name, n in Counter(tally.fired).most_common(8))
                    changed = f"{route.name} changed {tally.changed:,} of {tally.traced:,} graphs"
                    terminal.say(f"{changed} ({fired})" if fired else changed)
            findings = [(finding, ledger.store.folder(finding)) for finding in ledger.hit.values()]
            terminal.closing(ledger.run, findings, campaign.out)
        return ledger

    def status(self, ledger: Ledger) -> int:
        if faults := ledger.faults():
            raise HarnessError("; ".join(faults))
        if not any(tally.judged for tally in ledger.run.routes.values()):
            raise HarnessError(f"nothing was tested: {why_untested(ledger.run.routes.values())}")
        return int(bool(ledger.new()) and not self.exit_zero)
