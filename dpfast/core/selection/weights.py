"""What weighted selection has already measured of the groups that it selects."""

from dataclasses import dataclass

from dpfast.estimators.estimate import Reals


@dataclass(frozen=True, eq=False)
class SelectionWeights:
    """The noisy weights of the selected groups, in the order of their sorted keys.

    A unit with k groups weighs 1 / sqrt(k) in each. A remainder row has no entry. `deviation` is
    the noise's standard deviation. Tables that share a selection share these very values.

    They can be too high in two ways. A group near the threshold is here only if its noise was
    high. And where units weigh little, `min_units` takes off less than the min_units - 1 that is
    added back: see `GroupSelection.weights`.
    """

    values: Reals
    deviation: float
