"""One round of measurements, with the bounds that the request gives."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from dpfast.aggregation.metrics import Ratio
from dpfast.aggregation.metrics.metric import SimpleMetric
from dpfast.aggregation.request import Request
from dpfast.core.measurements.bounded import NoisyRows
from dpfast.core.measurements.measurement import Measurement
from dpfast.engine.spec import Grouping
from dpfast.estimators.estimate import Estimate
from dpfast.estimators.ratios import ratio
from dpfast.strategies.given.agreement import Deviations, made_to_agree, planned_deviations
from dpfast.strategies.given.outline import outline_of
from dpfast.strategies.given.steps import NoisyStep
from dpfast.strategies.remainders import shown_remainders
from dpfast.strategies.strategy import NoisyValues, Outline, TableEstimates


class GivenBounds:
    def __init__(
        self,
        request: Request,
        groupings: Sequence[Grouping],
        steps: Sequence[NoisyStep],
        gaussian: bool,
    ) -> None:
        self._request, self._groupings, self._gaussian = request, groupings, gaussian
        place = {table.name: index for index, table in enumerate(request.tables)}
        self._steps: list[dict[Measurement, NoisyStep]] = [{} for _ in request.tables]
        for each in steps:
            step, index = each.step, place[each.step.table.name]
            measurement = Measurement(
                step.statistic, groupings[index], step.sensitivity, gaussian, each.budget
            )
            self._steps[index][measurement] = each

    def outlines(self) -> list[Outline]:
        tables = [self._columns(steps, None) for steps in self._steps]
        return self._outlines(planned_deviations(self._request, tables, self._gaussian))

    def measurements(self, earlier: Sequence[NoisyValues]) -> list[Measurement]:
        return [] if earlier else [measurement for steps in self._steps for measurement in steps]

    def estimates(self, noisy: Sequence[NoisyValues]) -> list[TableEstimates]:
        tables = [self._columns(steps, noisy[0] if noisy else {}) for steps in self._steps]
        request, groupings = self._request, self._groupings
        shown = shown_remainders(request, groupings, noisy)
        tables, deviations = made_to_agree(request, groupings, shown, tables, self._gaussian)
        return list(map(TableEstimates, tables, self._outlines(deviations), shown))

    def _outlines(self, deviations: Sequence[Deviations]) -> list[Outline]:
        return [
            outline_of(table, [each.step for each in steps.values()], self._gaussian, sizes)
            for table, steps, sizes in zip(
                self._request.tables, self._steps, deviations, strict=True
            )
        ]

    @staticmethod
    def _columns(
        steps: dict[Measurement, NoisyStep], noisy: NoisyValues | None
    ) -> dict[str, Estimate]:
        """Without noisy values, return estimates of no groups: they still have the noise's size."""
        columns: dict[str, Estimate] = {}
        halves: dict[Ratio, list[Estimate]] = defaultdict(list)
        for measurement, each in steps.items():
            statistic = each.step.statistic
            if noisy is None:
                cells = statistic.summary(np.zeros((statistic.width, 0)), each.noise)
            else:
                cells = noisy[measurement].cells
            rows = NoisyRows(statistic, each.noise, cells)
            for metric in each.step.metrics:
                if isinstance(metric, Ratio):
                    halves[metric] += metric._sums[len(halves[metric])]._estimates(rows)
                else:
                    assert isinstance(metric, SimpleMetric)
                    names = (column.name for column in metric._columns())
                    columns.update(zip(names, metric._estimates(rows), strict=True))
        return columns | {
            metric._columns()[0].name: ratio(*sums) for metric, sums in halves.items()
        }
