"""Routes on a GPU. None of this has run on one."""

import re
from dataclasses import replace
from functools import cache

from graphrift.errors import UsageError
from graphrift.extensions.passes import load_error
from graphrift.routes.environment import Environment
from graphrift.routes.route import Baseline, Route, Stage, Stages

ONLY_CPU = "runs only on the CPU"


def read_device(text: str) -> str:
    """As `Environment.device` has it."""
    if not re.fullmatch(r"cpu|cuda(:\d{1,3})?", name := text.lower(), re.ASCII):
        raise UsageError(f"--device takes cpu, cuda or cuda:N, not {text!r}")
    return "" if name == "cpu" else name


def placed(route: Route, device: str) -> Route:
    """With its baseline on the device. A route that has no way to get there says so when it is asked."""
    if not device:
        return route
    if (placement := route.placement) is None:
        return replace(route, packages=(), obstacle=lambda environment: ONLY_CPU, against=None)

    def moved(stages: Stages | None) -> Stages | None:
        return stages and (lambda options: place(tuple(stages(options)), False))

    def witness(baseline: Baseline) -> Baseline:
        return baseline._replace(stages=place(baseline.stages, True))

    def obstacle(environment: Environment) -> str | None:
        if reason := _absence(placement.probe, environment):
            return reason
        lacking = [name.split("|")[0] for name in placement.packages if not environment.versions(name)]
        return f"needs {', '.join(lacking)} on {device}" if lacking else route.obstacle(environment)

    place = cache(placement.stages)
    return replace(
        route,
        stages=lambda options: place(tuple(route.stages(options)), False),
        passes=moved(route.passes),
        switches=moved(route.switches),
        catalogue=moved(route.catalogue),
        baseline=witness(route.baseline),
        second_opinion=route.second_opinion and witness(route.second_opinion),
        options={name: values for name, values in route.options.items() if name not in placement.cpu_options},
        obstacle=obstacle,
        packages=(*route.packages, *filter(route.environment.versions, placement.packages)),
        environment=replace(route.environment, device=device),
        against=route.against and replace(route.against, device=device),
    )


@cache
def _absence(probe: Stage, environment: Environment) -> str | None:
    if error := load_error((probe,), environment):
        words = error.removeprefix("LookupError: ").strip().splitlines()[0][:300]
        return f"finds no device {environment.device}: {words}"
    return None
