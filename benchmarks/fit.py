"""Fit and check the constants of the method with no bounds, leaving one data set out at a time.

    python -m benchmarks.fit [NAME...] [--runs 10] [--step 1.5] [--models]

Each constant is tried a step lower and higher on the fitted cases, with the same seeds. For each
data set in turn the best value on all the others is chosen, and scored on that one. A value worth
taking gains there. A gain is the fall in the mean loss, and 0.01 is like 1% of error.

--models instead switches off each model, in favour of the simple rule that it replaces.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa

import dpfast
from benchmarks.corpus import FITTED, METRICS
from benchmarks.coverage import score
from dpfast.aggregation import pipeline
from dpfast.aggregation.execute import open_data
from dpfast.aggregation.plan import plan
from dpfast.aggregation.query import query
from dpfast.core.rows import OpenRows, Resources
from dpfast.estimators.scaled import constants, sizes
from dpfast.estimators.scaled.tails import TAIL_BINS, Tail

NAMES = [name for name, value in vars(constants).items() if isinstance(value, float)]


def _half_of_the_next_bin(noisy, last, *_):
    units = np.zeros(TAIL_BINS)
    units[0] = max(noisy.masses[last + 1] / 2, 0)
    return Tail(
        units, np.minimum(units + noisy.deviation / 4, units * 2), 2 * units[0], 7 * noisy.deviation
    )


SIMPLE_RULES = {
    "the tail: half of the next bin": (sizes, "tail_after", _half_of_the_next_bin),
    "no tail table": (constants, "TAIL_TABLE_SHARE", 0.001),
    "no scaling, only a tail": (constants, "LONGEST_GAP", 1),
}


def loss(scores):
    """A percent of misses costs like 4% of error, and a percent of width like 0.3%."""
    sizes = np.log(scores["mean error"] + 1e-9) + 0.3 * np.log(scores["width"] + 1e-9)
    return sizes + 4 * (1 - scores["cover"]) + 6 * scores["far"] + 2 * scores["null"]


class _Watched(type(constants)):
    """Notes which constants are read, so that a case is not run again for the others."""

    read = set()  # noqa: RUF012

    def __getattribute__(self, name):
        _Watched.read.add(name)
        return super().__getattribute__(name)


def _losses(index, changes, runs):
    """Return one case's loss with each change. Every other grouped total has a partner."""
    case, scans = FITTED[index], {}
    true = case.truth(case.metric)
    partner = {"count": "sum", "sum": "count"}.get(case.metric) if case.key and index % 2 else None
    metrics = [METRICS[name][0] for name in (partner, case.metric) if name]
    request = query(
        unit="unit",
        tables={"": dpfast.Table(by=["key"] * bool(case.key), metrics=metrics)},
        is_job=False,
        keys={"key": range(case.rows.key.max() + 1)} if case.key else None,
        epsilon=1,
        delta=1e-6,
    )

    def remembered(rows, wanted, scan=OpenRows.scan):
        key = tuple(tuple(aggregates) for _, aggregates in wanted)
        if key not in scans:
            scans[key] = list(scan(rows, wanted))
        return scans[key]

    def measured():
        rngs = (dpfast.Generator.insecure_from_seed(1000 * index + run) for run in range(runs))
        tables = [
            pipeline.compute(opened.with_generator(rng), planned).release.table for rng in rngs
        ]
        found = [
            [np.asarray(column, float)[true.index] for column in t.columns[-3:]] for t in tables
        ]
        return loss(score(*np.swapaxes(found, 0, 1), true.to_numpy(float)))

    with ExitStack() as stack:
        resources = Resources(dpfast.Generator.insecure_from_seed(0))
        opened = stack.enter_context(open_data(pa.Table.from_pandas(case.rows), request, resources))
        stack.enter_context(mock.patch.object(OpenRows, "scan", remembered))
        planned, constants.__class__, _Watched.read = plan(request), _Watched, set()
        losses, read = [measured()], set(_Watched.read)
        for owner, name, value in map(_resolved, changes):
            with mock.patch.object(owner, name, value):
                losses.append(measured() if name in read or owner is sizes else losses[0])
    return losses


def _resolved(change):
    return SIMPLE_RULES[change] if isinstance(change, str) else (constants, *change)


def left_out_gain(losses):
    """`losses` has a row for each case, by data set, and a first column for today's value.

    Return the best column, and the mean gain on each data set of the one that is best without it.
    """
    sums = losses.groupby(level=0).sum()
    chosen = (sums.sum() - sums).to_numpy().argmin(axis=1)
    gains = sums.iloc[:, 0] - sums.to_numpy()[np.arange(len(sums)), chosen]
    return int(sums.sum().argmin()), gains.sum() / len(losses)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help="constants; all by default")
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--step", type=float, default=1.5)
    parser.add_argument("--models", action="store_true")
    given = parser.parse_args()
    if not set(given.names) <= set(NAMES):
        parser.error(f"The constants are {', '.join(NAMES)}.")
    names = [] if given.models else given.names or NAMES
    changes = list(SIMPLE_RULES) * given.models + [
        (name, getattr(constants, name) * given.step**power) for name in names for power in (-1, 1)
    ]
    with ProcessPoolExecutor() as pool:
        rows = pool.map(partial(_losses, changes=changes, runs=given.runs), range(len(FITTED)))
        losses = pd.DataFrame(rows, [case.data.partition(",")[0] for case in FITTED])
    for at, rule in enumerate(list(SIMPLE_RULES) * given.models, start=1):
        gains = (losses[at] - losses[0]).groupby(level=0).mean()
        print(
            f"Against {rule}: the model gains {(losses[at] - losses[0]).mean():.3f}, and is better "
            f"on {(gains > 0).sum()} of the {(gains != 0).sum()} data sets where they differ."
        )
    for at, name in enumerate(names):
        own = losses[[0, 1 + 2 * at, 2 + 2 * at]]
        best, gain = left_out_gain(own)
        values = getattr(constants, name), changes[2 * at][1], changes[2 * at + 1][1]
        lower, higher = (own[0].mean() - own.mean()).iloc[1:]
        print(
            f"{name:20} {values[0]:<6g} lower {lower:+.3f}  higher {higher:+.3f}  "
            f"best {values[best]:<7.3g} gain when left out {gain:+.3f}"
        )


if __name__ == "__main__":
    main()
