"""Error, width and coverage of releases with no bounds, on the cases of the corpus.

    python -m benchmarks.coverage [SETTING...] [--fitted] [--runs 20] [--cases]

It scores the held-out cases unless --fitted is given. The exit status is 1 if a target is missed.
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

import dpfast
from benchmarks.corpus import FITTED, HELD_OUT, METRICS


@dataclass(frozen=True)
class Setting:
    """`beside` are other metrics of the same release, and `call` is how it is made."""

    epsilon: float = 1
    beside: tuple[str, ...] = ()
    call: str = "listed"


SETTINGS = {
    "alone": Setting(),
    "epsilon-0.3": Setting(0.3),
    "epsilon-5": Setting(5),
    "shared": Setting(beside=("count", "sum", "mean")),
    "selected": Setting(call="selected"),
    "job": Setting(call="job"),
    "sql": Setting(call="sql"),
}
_SQL = {"count": "COUNT(*)", "sum": "SUM(x)"}


def score(value, low, high, true):
    """Each argument has a row for each run. A null is a miss of the whole value.

    `far` is the share of intervals that miss the truth by more than their own width.
    """
    low, high = np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)
    miss, size = np.maximum(low - true, true - high), np.linalg.norm(true)
    errors = np.linalg.norm(np.nan_to_num(value) - true, axis=1) / size
    return {
        "error": np.median(errors),
        "mean error": errors.clip(max=8 * np.median(errors)).mean(),
        "width": np.median(np.linalg.norm(np.minimum(high - low, 10 * size), axis=1)) / size,
        "cover": np.mean(miss <= 0),
        "far": np.mean(miss > high - low),
        "null": np.isnan(value).mean(),
        "open": np.isinf(high - low).mean(),
    }


def columns_of(tables, metric, true):
    """Return the values and both ends in the groups of `true`, with NaN for a withheld group."""
    frames = [table.to_pandas() for table in tables]
    frames = [
        each.dropna(subset="key").set_index("key") if "key" in each else each for each in frames
    ]
    names = [metric, f"{metric}_low", f"{metric}_high"]
    found = [each.reindex(true.index)[names].to_numpy(float, na_value=np.nan).T for each in frames]
    return np.stack(found, axis=1)


def _release(case, rows, setting, seed):
    budget = {"epsilon": setting.epsilon, "delta": 1e-6}
    rng = dpfast.Generator.insecure_from_seed(seed)
    metrics = [METRICS[name][0] for name in dict.fromkeys([case.metric, *setting.beside])]
    by = ["key"] * bool(case.key)
    keys = {"key": range(case.rows.key.max() + 1)} if by and setting.call != "selected" else None
    if setting.call == "sql":
        select = ", ".join([*by, f"{_SQL[case.metric]} AS {case.metric}"])
        text = (
            "SELECT WITH DIFFERENTIAL_PRIVACY "
            f"OPTIONS(epsilon={setting.epsilon}, delta=1e-6, privacy_unit_column=unit) "
            f"{select} FROM t" + " GROUP BY key" * bool(by)
        )
        return dpfast.sql(text, tables={"t": rows}, intervals=True, rng=rng).table
    if setting.call == "job":
        tables = {
            name: dpfast.Table(by=own, metrics=metrics) for name, own in (("a", []), ("b", by))
        }
        job = dpfast.aggregate_many(rows, unit="unit", tables=tables, keys=keys, rng=rng, **budget)
        return job["b"].table
    return dpfast.aggregate(
        rows, unit="unit", by=by, keys=keys, metrics=metrics, rng=rng, **budget
    ).table


def _scores(index, fitted, setting, runs):
    case = (FITTED if fitted else HELD_OUT)[index]
    rows, true = pa.Table.from_pandas(case.rows), case.truth(case.metric)
    tables = [_release(case, rows, setting, 1000 * index + run) for run in range(runs)]
    found = score(*columns_of(tables, case.metric, true), true.to_numpy(float))
    return pd.Series(found | {"giants": float(case.has_giants)}, name=str(case))


def _applies(case, setting):
    if setting.call == "sql":
        return case.metric in _SQL
    return setting.call == "listed" or bool(case.key)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("settings", nargs="*", metavar="SETTING", help=", ".join(SETTINGS))
    parser.add_argument("--fitted", action="store_true", help="score the fitted cases")
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--cases", action="store_true", help="print each case")
    given, missed = parser.parse_args(), False
    if not set(given.settings) <= set(SETTINGS):
        parser.error(f"The settings are {', '.join(SETTINGS)}.")
    for name in given.settings or SETTINGS:
        setting, cases = SETTINGS[name], FITTED if given.fitted else HELD_OUT
        indices = [index for index, case in enumerate(cases) if _applies(case, setting)]
        with ProcessPoolExecutor() as pool:
            one = partial(_scores, fitted=given.fitted, setting=setting, runs=given.runs)
            table = pd.DataFrame(pool.map(one, indices))
        if given.cases:
            print(table.round(3).to_string())
        worst = table.cover[table.giants == 0]
        met = table.cover.mean() >= 0.93 and table.far.mean() < 0.01
        missed |= not met
        print(
            f"{'met   ' if met else 'MISSED'} {name}: {len(table)} cases, "
            f"coverage {table.cover.mean():.1%}, far misses {table.far.mean():.2%}, "
            f"null {table.null.mean():.1%}, open {table.open.mean():.1%}; "
            f"worst without giants {worst.min():.0%} ({worst.idxmin()})",
            flush=True,
        )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
