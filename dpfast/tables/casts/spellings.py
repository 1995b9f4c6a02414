"""Signs that one column writes its values in two ways. They only ever stop a run."""

from dpfast.errors import DataError
from dpfast.tables.casts.cells import Evidence
from dpfast.tables.casts.numbers import CURRENCY, DECIMAL_MARK


class Consistency:
    """Gathers the evidence of every batch in a pass."""

    def __init__(self) -> None:
        self._examples: dict[tuple[str, str], dict[str, str]] = {}

    def add(self, evidence: Evidence, place: str) -> None:
        for (column, topic, way), example in evidence.items():
            ways = self._examples.setdefault((column, topic), {})
            ways.setdefault(way, f"{example} ({place})")
            if len(ways) > 1:
                raise DataError(_problem(column, topic, ways))


def _problem(column: str, topic: str, ways: dict[str, str]) -> str:
    first, second = ways.values()
    if topic == DECIMAL_MARK:
        return (
            f'Column "{column}" has {first} and {second}, so its decimal mark is not clear.\n'
            "Name it: --decimal . or --decimal , (decimal=)."
        )
    assert topic == CURRENCY
    return (
        f'Column "{column}" has {first} and {second}, which are in different currencies.\n'
        "Convert them to one, or keep one with --where (where=)."
    )
