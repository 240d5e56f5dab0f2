"""Making one finding of several, with no hit lost or counted twice.

A finding's hits are a sum of shares, one for each writer that counted some. A share only grows, so the
larger of two copies is the later one.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

from graphrift.triage.finding import Finding

Shares: TypeAlias = dict[str, dict[str, int]]


def pooled(copies: Iterable[Shares]) -> Shares:
    shares: Shares = {}
    for copy in copies:
        for name, hits in copy.items():
            shares[name] = dict(Counter(shares.get(name)) | Counter(hits))
    return shares


def unshared(finding: Finding) -> Counter[str]:
    """The hits, by route, that no share holds: those of a new finding, or of one that predates shares."""
    return Counter(finding.routes or {finding.route: finding.hits}) - _total(finding.shares)


def with_hits(finding: Finding, share: str, hits: Mapping[str, int]) -> Finding:
    if not any(hits.values()):
        return finding
    shares = finding.shares | {share: dict(Counter(finding.shares.get(share)) + Counter(hits))}
    return _counted(finding, shares, unshared(finding))


def one_of(findings: Sequence[Finding], best: Finding, name: str) -> Finding:
    """The best example, with the keys and hits of all."""
    merged = replace(best, id=name)
    for finding in findings:
        merged = merged.joined(finding)
    first = min(findings, key=lambda finding: finding.found_at)
    return _counted(
        replace(merged, found_at=first.found_at, found_after=first.found_after),
        pooled(finding.shares for finding in findings),
        sum(map(unshared, findings), Counter[str]()),
    )


def _counted(finding: Finding, shares: Shares, others: Counter[str]) -> Finding:
    routes = others + _total(shares)
    return replace(finding, shares=shares, routes=dict(routes), hits=routes.total())


def _total(shares: Shares) -> Counter[str]:
    total = Counter[str]()
    for hits in shares.values():
        total.update(hits)
    return total
