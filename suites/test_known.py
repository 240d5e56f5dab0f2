"""Each known finding, replayed as an expected failure. After an upgrade, one may be reported as fixed."""

import pytest

from graphrift.errors import UsageError
from graphrift.extensions.loading import Extensions, all_routes
from graphrift.ops.choices import SeededChoices
from graphrift.pytest_plugin import SETTINGS
from graphrift.reports.markdown import one_line
from graphrift.reports.publish import publish
from graphrift.triage.replay import record, replay
from graphrift.triage.store import Store


def pytest_generate_tests(metafunc):
    chosen = metafunc.config.option.graphrift_route
    settings = metafunc.config.stash[SETTINGS]
    known = [entry for entry in settings.known if not chosen or entry.route in chosen]
    if settings.cases is not None:
        known = SeededChoices(settings.seed, "known").sample(known, min(settings.cases, len(known)))
    metafunc.parametrize("entry", known, ids=[entry.id for entry in known])


def test_known(graphrift_suite, entry):
    if entry.repro is None:
        pytest.skip("the entry has no repro")
    try:
        result = replay(graphrift_suite.workers, all_routes(Extensions()), entry.repro)
    except UsageError as error:
        pytest.fail(f"the repro of {entry.id} is damaged: {error}", pytrace=False)
    unchanged = result.versions and result.versions.items() <= entry.versions.items()
    if unchanged and not entry.depends_on and result.result != "still fails":
        lost = f"{result.result}: {entry.id}, on the very versions that showed it. {result.detail}"
        pytest.fail(one_line(lost), pytrace=False)
    if result.result == "cannot be run":
        pytest.skip(one_line(result.detail))

    settings = graphrift_suite.settings
    store = Store.create(settings.out)
    record(store, result)
    publish(store, settings.known)
    if result.result == "still fails":
        pytest.xfail(one_line(f"{entry.reason} {entry.upstream}"))
    if result.result == "fixed":
        graphrift_suite.note(one_line(f"fixed: {entry.id} no longer fails, so its entry can go"))
        return
    graphrift_suite.note(news := one_line(f"fails differently: {entry.id}: {result.detail}"))
    if not settings.exit_zero:
        pytest.fail(news, pytrace=False)
