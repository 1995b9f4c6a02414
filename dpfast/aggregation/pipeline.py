"""A request from start to finish: plan, execute, measure, estimate, publish."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from copy import copy
from dataclasses import replace
from functools import cache, partial
from typing import Any

import pyarrow as pa

from dpfast.aggregation.estimate import estimate
from dpfast.aggregation.execute import OpenData, Resources, execute, groupings_of, open_data
from dpfast.aggregation.explain import Explainer
from dpfast.aggregation.keys import check_size
from dpfast.aggregation.outcome import ExactCounts, Outcome
from dpfast.aggregation.plan import Plan, plan
from dpfast.aggregation.publish import check, checked_billing, publish
from dpfast.aggregation.release import Contents, Release, with_caveat, with_inputs
from dpfast.aggregation.request import Request
from dpfast.core.measure import NoisyAggregates, Round, measure
from dpfast.core.selection.weights import SelectionWeights
from dpfast.engine.exact import Diagnostics
from dpfast.engine.spec import Grouping
from dpfast.errors import ParameterError
from dpfast.ledger import Ledger
from dpfast.ledger.clocks import Extent
from dpfast.sampling import Generator, secret_key
from dpfast.strategies.strategy import NoisyValues
from dpfast.tables.readers.overlap import files_of

_PARTIAL = "The data covers only a part of the period."


def run(
    data: Any,
    request: Request,
    resources: Resources,
    ledger: object = None,
    label: str | None = None,
    dry_run: bool = False,
    also_read: Sequence[Any] = (),
) -> Outcome:
    """`also_read` names inputs that the request no longer does, such as files of keys."""
    if isinstance(data, Iterator) and not hasattr(data, "read") and not hasattr(data, "schema"):
        data = list(data)  # such as Path.glob(), which gives its paths only once
    sources = [data, *(join.data for join in request.joins), *also_read]
    if isinstance(ledger, Ledger):
        sources.append(ledger._path)
    inputs = [path.absolute() for source in sources for path in files_of(source)]
    outcome = _outcome(data, request, resources, ledger, label, dry_run)
    releases = {name: with_inputs(each, inputs) for name, each in outcome.releases.items()}
    return replace(outcome, releases=releases)


def _outcome(
    data: Any,
    request: Request,
    resources: Resources,
    ledger: object,
    label: str | None,
    dry_run: bool,
) -> Outcome:
    billing = checked_billing(request, ledger, label, resources.rng, dry_run=dry_run)
    planned = plan(request, billing.allowed if billing else None)
    if dry_run:
        return Outcome(_without_rows(planned), replay=check(planned, billing) if billing else None)
    with ExitStack() as cleanup:
        extents: Callable[[], Mapping[str, Extent]] = dict
        if billing and request.period and (renew := billing.ledger.renew):
            from dpfast.aggregation.extents import can_cross, extents_of, rereadable

            if can_cross(request.period, renew, request.reading):
                data = rereadable(data, cleanup)
                joins = tuple(map(copy, request.joins))
                for join in joins:
                    vars(join).update(data=rereadable(join.data, cleanup))
                request = replace(request, joins=joins)
                extents = partial(extents_of, data, request)

        @cache
        def opened() -> OpenData:
            reading = open_data(data, request, resources, billing.ledger if billing else None)
            return cleanup.enter_context(reading)

        def computed() -> Outcome:
            period = request.period
            if period and (refusal := period.refusal()):
                raise ParameterError(refusal)
            is_whole = period is None or period.is_whole()
            outcome = compute(opened(), planned, resources.rng, opened().secret)
            if is_whole:
                return outcome
            marked = {name: with_caveat(each, _PARTIAL) for name, each in outcome.releases.items()}
            return replace(outcome, releases=marked)

        def digest() -> bytes:
            found = opened().dataset.digest
            assert found is not None
            return found

        if billing is None:
            return computed()
        return publish(planned, billing, computed, digest, extents)


def compute(
    opened: OpenData, planned: Plan, rng: Generator, secret: bytes | None = None
) -> Outcome:
    """Make the releases from open data. `secret` decides which rows bounding keeps."""
    request, secret = planned.request, secret or secret_key(rng)
    groupings = groupings_of(opened, request)
    places = {table.name: index for index, table in enumerate(request.tables)}
    selections = {groupings[places[each.tables[0]]]: each for each in planned.selections}
    diagnostics: dict[Grouping, Diagnostics] = {}
    weights: dict[int, SelectionWeights] = {}

    def measured(round_: Round) -> NoisyAggregates:
        noisy = measure(round_, execute(opened, round_.scan(secret)), rng)
        diagnostics.update(noisy.diagnostics)
        return noisy

    def with_selected(noisy: NoisyAggregates) -> list[Grouping]:
        final = list(groupings)
        for grouping, keys in noisy.selected.items():
            for index in map(places.__getitem__, selections[grouping].tables):
                final[index] = replace(grouping, keys=keys, remainder=selects_first)
                diagnostics[final[index]] = diagnostics[grouping]
                if grouping in noisy.weights:
                    weights[index] = noisy.weights[grouping]
        sizes = (1 if each.keys is None else each.keys.num_rows for each in final)
        check_size(
            zip(request.tables, sizes, strict=True), opened.memory_limit, request.has_auto_bounds
        )
        return final

    # One table with given bounds selects its groups in the scan that measures them. Any other
    # request selects first, and then measures the withheld groups as one remainder.
    selects_first = request.is_job or request.has_auto_bounds or not request.metrics
    pending = selections
    if selections and selects_first:
        groupings, pending = with_selected(measured(Round((), selections))), {}
    method = planned.method(groupings, opened.dataset.public_keys, weights)
    rounds: list[NoisyValues] = []
    while measurements := method.measurements(rounds):
        noisy = measured(Round(measurements, pending))
        rounds.append(noisy.values)
        if pending:
            groupings, pending = with_selected(noisy), {}

    releases = estimate(planned, groupings, method.estimates(rounds))
    tables = [diagnostics.get(grouping, Diagnostics()) for grouping in groupings]
    dataset = opened.dataset
    return Outcome(
        releases, ExactCounts(planned, tables, dataset.rows_without_unit, dataset.skipped_cells)
    )


def _without_rows(planned: Plan) -> dict[str, Release]:
    request, explainer = planned.request, Explainer(planned)
    outlines = planned.method(groupings_of(None, request), request.key_tables).outlines()
    return {
        table.name: Release(
            Contents(pa.table({}), explainer.loss, explainer.explanation(table, each))
        )
        for table, each in zip(request.tables, outlines, strict=True)
    }
