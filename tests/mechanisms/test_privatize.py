import math
import pickle
import tracemalloc
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import dpfast
from dpfast import DataError, DiscreteGaussian, DiscreteLaplace, Gaussian, Laplace, ParameterError

LEAST, MOST = -(2**63), 2**63 - 1
INTEGERS = DiscreteLaplace(scale=10, sensitivity=1)
REALS = Laplace(scale=10, sensitivity=1)
NOISY = [
    INTEGERS,
    DiscreteGaussian(sigma=10, sensitivity=1),
    REALS,
    Gaussian(sigma=10, sensitivity=1),
]
EXACT = [DiscreteLaplace(epsilon=1e12, sensitivity=1), Laplace(epsilon=1e30, sensitivity=1)]
BLOCK = np.arange(1, 140_001).reshape(350, 400)
LAYOUTS = {
    "plain": BLOCK,
    "fortran": np.asfortranarray(BLOCK),
    "strided": BLOCK[::-2, 1::3],
    "broadcast": np.broadcast_to(BLOCK[0], (3, 400)),
    "int32": BLOCK.astype(np.int32),
    "uint64": BLOCK.astype(np.uint64).T,
    "swapped": BLOCK.astype(">i8"),
    "swapped uint64": BLOCK.astype(">u8"),
    "unaligned": np.frombuffer(b"0" + BLOCK.tobytes(), np.int64, offset=1),
    "object": BLOCK[:5].astype(object),
    "bool": np.ones(7, bool),
    "series": pd.Series([4, 5], dtype="Int64"),
    "list": [[1, 2], [3, 4]],
    "unmasked": np.ma.array([1, 2]),
    "empty": [],
    "empty table": np.empty((0, 3)),
}


def result_type(mechanism):
    return np.asarray(mechanism.privatize(0)).dtype


@pytest.mark.parametrize("mechanism", NOISY, ids=repr)
@pytest.mark.parametrize("stride", [1, 2])
def test_noise_has_the_stated_variance_and_margin(mechanism, stride, rng):
    values = np.arange(200_000 * stride)[::stride]
    out = np.empty(values.shape, result_type(mechanism))
    noise = mechanism.privatize(values, rng, out) - values

    def fits(noise):
        covered = np.mean(np.abs(noise) <= mechanism.margin(0.9))
        return abs(noise.var() / mechanism.variance - 1) < 0.02 and 0.897 < covered < 0.92

    assert fits(noise)
    assert not fits(noise * 0.97)
    assert abs(noise.mean()) < 0.12
    assert abs(np.corrcoef(noise[: 2**16], noise[2**16 : 2**17])[0, 1]) < 0.02


@pytest.mark.parametrize(
    ("mechanism", "law"),
    [
        (REALS, stats.laplace(0.3, 10)),
        (NOISY[3], stats.norm(0.3, 10)),
        (Laplace(scale=1e20, sensitivity=1), stats.laplace(0.3, 1e20)),
    ],
)
def test_real_noise_has_the_continuous_shape(mechanism, law, rng):
    noisy = mechanism.privatize(np.full(100_000, 0.3), rng)
    assert stats.kstest(noisy, law.cdf).pvalue > 1e-3
    assert stats.kstest(noisy * 1.05, law.cdf).pvalue < 1e-3


@pytest.mark.parametrize("mechanism", EXACT, ids=repr)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_lands_in_place(mechanism, layout, rng):
    values, dtype = LAYOUTS[layout], result_type(mechanism)
    truth = np.array(values, dtype)
    np.testing.assert_array_equal(mechanism.privatize(values, rng), truth, strict=True)
    for out in (np.zeros(truth.shape, dtype), np.zeros((*truth.shape, 2), dtype)[..., 0]):
        assert mechanism.privatize(values, rng, out) is out
        np.testing.assert_array_equal(out, truth)


@pytest.mark.parametrize("mechanism", [INTEGERS, REALS], ids=repr)
@pytest.mark.parametrize("layout", [name for name in LAYOUTS if "empty" not in name])
def test_every_layout_gets_noise_and_keeps_its_values(mechanism, layout, rng):
    values = LAYOUTS[layout]
    before = np.array(values, np.int64)
    assert np.mean(mechanism.privatize(values, rng) != before) >= 0.5
    np.testing.assert_array_equal(np.array(values, np.int64), before)


@pytest.mark.parametrize("mechanism", EXACT, ids=repr)
@pytest.mark.parametrize(
    "views",
    [
        lambda a: (a, a),
        lambda a: (a[:], a[:]),
        lambda a: (a[:-1], a[1:]),
        lambda a: (a[1:], a[:-1]),
        lambda a: (a, a[::-1]),
        lambda a: (a[::2], a[::2]),
        lambda a: (a.reshape(400, 400), a.reshape(400, 400).T),
    ],
)
def test_out_may_overlap_the_values(mechanism, views, rng):
    values, out = views(np.arange(1, 160_001, dtype=result_type(mechanism)))
    truth = values.copy()
    np.testing.assert_array_equal(mechanism.privatize(values, rng, out), truth)


@pytest.mark.parametrize("mechanism", [INTEGERS, REALS], ids=repr)
@pytest.mark.parametrize("dtype", [None, np.int32, np.uint64])
@pytest.mark.parametrize("stride", [1, 2])
def test_out_spares_every_large_allocation(mechanism, dtype, stride, rng):
    size = 2**20
    out = np.ones(size * stride, result_type(mechanism))[::stride]
    values = out if dtype is None else np.ones(size, dtype)
    mechanism.privatize(values, rng, out)
    tracemalloc.start()
    mechanism.privatize(values, rng, out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < out.nbytes / 3


def test_scalars_stay_scalars(rng):
    for value in (3, True, np.int8(3), np.array(3), np.uint64(3), 2**70):
        assert type(INTEGERS.privatize(value, rng)) is int
        assert type(REALS.privatize(value, rng)) is float


@pytest.mark.parametrize(
    "values",
    [
        np.array([MOST, LEAST, MOST - 3, 0] * 50),
        np.array([2**64 - 1, 2**63, 2**63 + 3, MOST, 0] * 50, np.uint64),
        [10**30, -(10**30), 2**63 + 3, LEAST - 3, 0] * 50,
        [2**63, -1] * 50,
    ],
)
def test_integers_saturate(values):
    first, second = (dpfast.Generator.insecure_from_seed(3) for _ in range(2))
    noise = first.discrete_laplace(10, len(values))
    sums = [int(value) + int(draw) for value, draw in zip(values, noise, strict=True)]
    assert INTEGERS.privatize(values, second).tolist() == [max(LEAST, min(s, MOST)) for s in sums]


@pytest.mark.parametrize(
    "values", [1.0, [1, 2.5], np.ones(3), [2**70, 0.5], Fraction(1, 2), [1e300]], ids=repr
)
def test_integer_mechanisms_refuse_real_numbers(values):
    with pytest.raises(DataError, match="takes integers"):
        INTEGERS.privatize(values)


@pytest.mark.parametrize(
    "values",
    [
        *(math.nan, [1, math.inf], np.array([-np.inf], np.float32), [2**70, math.nan]),
        *(2**53 + 1, [0.5, 2**53 + 1], [2**63 + 1, -1], np.array([MOST]), 10**400),
        *(np.array([2**64 - 1], np.uint64), [np.int64(2**53 + 1), 0.5], Fraction(1, 3)),
        *(kind.DataFrame({"a": [2**53 + 1], "b": [0.5]}) for kind in (pd, pl)),
    ],
    ids=lambda values: type(values).__name__,
)
def test_real_mechanisms_refuse_what_float64_cannot_hold(values):
    with pytest.raises(DataError):
        REALS.privatize(values)


def test_large_integers_that_float64_holds_are_accepted(rng):
    for values in ([2**60, LEAST], [2**200, 0.5]):
        assert EXACT[1].privatize(values, rng).tolist() == values


@pytest.mark.parametrize("mechanism", [INTEGERS, REALS], ids=repr)
@pytest.mark.parametrize(
    "values",
    [
        *("1", ["1"], None, [1, None], [[1], [1, 2]], 1j, {1}, np.datetime64("2020")),
        np.timedelta64(3, "s"),
        np.ma.array([1, 2], mask=[0, 1]),
        pd.Series([1, None], dtype="Int64"),
    ],
    ids=lambda values: type(values).__name__,
)
def test_what_is_not_numbers_is_refused(mechanism, values):
    with pytest.raises(DataError):
        mechanism.privatize(values)


@pytest.mark.parametrize("stride", [1, 2])
def test_a_late_nan_leaves_no_raw_value(stride):
    values = np.ones(200_000)[::stride]
    values[-1] = np.nan
    with pytest.raises(DataError):
        REALS.privatize(values, out=values)
    assert not values.any()


@pytest.mark.parametrize(
    "arguments",
    [
        {"out": np.empty(3, np.int64)},
        {"out": np.empty(2)},
        {"out": [0, 0]},
        {"out": np.broadcast_to(0, 2)},
        {"rng": np.random.default_rng(0)},
        {"rng": 7},
        {"ledger": "budget.db"},
        {"label": "counts"},
    ],
)
def test_wrong_arguments_are_refused(arguments):
    with pytest.raises(ParameterError, match=next(iter(arguments))):
        INTEGERS.privatize([1, 2], **arguments)


@pytest.mark.parametrize("mechanism", NOISY, ids=repr)
def test_a_copy_has_the_same_loss_and_new_noise(mechanism):
    first = mechanism.privatize([0] * 50)
    copy = pickle.loads(pickle.dumps(mechanism))
    assert copy.loss == mechanism.loss
    assert (copy.privatize([0] * 50) != first).any()


def test_masks_inside_lists_are_not_dropped():
    assert INTEGERS.privatize([np.ma.array([1, 2], mask=False)]).shape == (1, 2)
    with pytest.raises(DataError, match="masked"):
        INTEGERS.privatize([[np.array([1, 2]), np.ma.array([1, 2], mask=[0, 1])]])
