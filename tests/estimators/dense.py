"""Jobs that are small enough to solve over the full cross of their keys."""

import itertools

import numpy as np
import pyarrow as pa

from dpfast.estimators.reconciling import Cells

SEX = pa.table({"sex": ["f", "m"]})
AGE = pa.table({"age": [30, None, 10]})
JOB = pa.table({"job": list("abcd")})
ONE = pa.table({"one": ["only"]})
PLACES = pa.table(
    {
        "country": ["fr", "de", "fr", "fr", "de", "it", "fr"],
        "region": ["n", "n", "s", "n", "n", "n", "n"],
        "city": list("ABCDEFG"),
    }
)
DAYS = pa.table({"month": [1, 1, 1, 2], "day": [1, 2, 3, 4]})
ROUTES = pa.table({"origin": list("aabbcc"), "dest": list("xyyzvw")})

JOBS = {
    "product": ([SEX, AGE, JOB, ONE], ["", "sex", "age sex", "job age", "sex job one", "sex"]),
    "no total": ([SEX, AGE, JOB], ["sex age", "age job", "sex job age"]),
    "three margins": ([SEX, AGE, JOB], ["sex age", "age job", "sex job", "sex job age"]),
    "nested": ([PLACES], ["city", "", "country", "country region", "country region city"]),
    "nested and crossed": ([SEX, PLACES], ["country sex", "city", "sex", "country region sex"]),
    "two hierarchies": ([PLACES, DAYS], ["country", "city", "month", "day"]),
    "crossed hierarchies": ([PLACES, DAYS, SEX], ["country day", "city month", "day sex", "city"]),
    "listed pairs": ([ROUTES, SEX], ["origin", "dest sex", "origin dest", "origin sex"]),
    "pairs without the pair": ([ROUTES], ["origin", "dest"]),
}


def build(key_tables, bys, rng):
    """Return each table's cells, shuffled, and the matrix that adds the full cross up to them."""
    cross = [
        {name: value for part in parts for name, value in part.items()}
        for parts in itertools.product(*(keys.to_pylist() for keys in key_tables))
    ]
    schema = pa.unify_schemas([keys.schema for keys in key_tables])
    tables, matrices = [], []
    for by in (tuple(by.split()) for by in bys):
        rows = [tuple(row[name] for name in by) for row in cross]
        groups = list(dict.fromkeys(rows))
        groups = [groups[i] for i in rng.permutation(len(groups))]
        keys = pa.Table.from_pylist([dict(zip(by, g, strict=True)) for g in groups], schema)
        tables.append(Cells(by, keys.select(by)))
        matrices.append(np.array([[row == group for row in rows] for group in groups], float))
    return tables, matrices


def least_squares(matrices, values, variances):
    """Return the reconciled values and variances of all the tables, end to end."""
    deviations = np.repeat(np.sqrt(variances), [len(matrix) for matrix in matrices])
    design = np.vstack(matrices) / deviations[:, None]
    hat = design @ np.linalg.pinv(design, rcond=1e-10)
    return hat @ (np.concatenate(values) / deviations) * deviations, np.diag(hat) * deviations**2


def disagreement(matrices, values):
    """Return how far the tables are from being margins of one table."""
    nearest = least_squares(matrices, values, [1] * len(matrices))[0]
    return np.abs(nearest - np.concatenate(values)).max()
