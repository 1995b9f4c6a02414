"""Reading in one call."""

from dpfast.tables.options import Columns, read_options
from dpfast.tables.public_keys import read_keys
from dpfast.tables.source import open_source


def opened(data, unit=None, by=(), numbers=(), keys=None, threads=1, **arguments):
    options = read_options(**arguments)
    columns = Columns(unit, tuple(by), tuple(numbers))
    public = read_keys(keys, by, options)
    return open_source(data, columns, options, public_keys=public, threads=threads)


def rows_of(source):
    """Return a tuple for each row: its id as spelled, keys and numbers, with None for NaN."""
    rows = []
    for batch in source.batches():
        units = [] if batch.unit is None else [batch.spelled_unit]
        arrays = [*units, *batch.keys, *batch.numbers]
        types = [source.unit_type] * len(units) + [*source.key_types, *source.number_types]
        assert [array.type for array in arrays] == types
        assert all(len(array) == batch.rows for array in arrays)
        cells = [[None if x != x else x for x in array.to_pylist()] for array in arrays]
        rows += zip(*cells, strict=True) if cells else [()] * batch.rows
    return rows


def read(*arguments, **options):
    with opened(*arguments, **options) as source:
        return rows_of(source)


def column(*arguments, **options):
    return [value for (value,) in read(*arguments, **options)]


def units_of(data, unit, **options):
    """Return each row's id in canonical form."""
    with opened(data, unit, **options) as source:
        return [cell for batch in source.batches() for cell in batch.unit.to_pylist()]
