"""The radix sort, against NumPy's."""

from unittest import mock

import numpy as np
import pytest
from frames import tiny_chunks

from frame_eval.engines.local.sort.keys import radix_sort

TOP = 2**64 - 1


def uniform(rng, size, low=0, high=TOP):
    return rng.integers(low, high, size, np.uint64, endpoint=True)


def probabilities(rng, size, spread=1):
    return (1 / (1 + np.exp(spread * rng.standard_normal(size)))).view(np.uint64)


def with_crowds(rng, size):
    """Crowds of nearly equal keys, from too small to be found to longer than a row."""
    keys = uniform(rng, size, 0, 2**60)
    crowds = [uniform(rng, n, 0, 2**20) + rng.choice(keys) for n in range(50, 300, 13)]
    crowded = np.concatenate(crowds)
    keys[rng.choice(size, len(crowded), replace=False)] = crowded
    return keys


def with_outliers(rng, size):
    keys = uniform(rng, size, 2**50, 2**51)
    keys[1:200:2], keys[2:200:2] = uniform(rng, 100, 0, 2**40), uniform(rng, 99, 2**63)
    return keys


def misleading(rng, size):
    """The keys that are sampled say nothing of the others."""
    keys, sampled = uniform(rng, size, 2**63), slice(None, None, -(-size // 256))
    keys[sampled] = uniform(rng, len(keys[sampled]), 0, 2**40)
    return keys


SPREAD = {
    "uniform": uniform,
    "at the bottom": lambda rng, size: uniform(rng, size, 0, 50_000),
    "at the top": lambda rng, size: uniform(rng, size, TOP - 50_000),
    "rising": lambda rng, size: np.sort(uniform(rng, size)),
    "falling": lambda rng, size: np.sort(uniform(rng, size))[::-1].copy(),
    "probabilities": probabilities,
    "crowds": with_crowds,
    "outliers": with_outliers,
}
CROWDED = {
    "equal": lambda rng, size: uniform(rng, size, 7, 7),
    "few values": lambda rng, size: uniform(rng, size, 0, 20) << np.uint64(50),
    "confident": lambda rng, size: probabilities(rng, size, 20),
    "misleading": misleading,
}


def keys_left_to_the_other_sort(make, size, chunk):
    keys, other_sort = make(np.random.default_rng(size), size), mock.Mock(wraps=np.ndarray.sort)
    expected = np.sort(keys)
    with tiny_chunks(chunk):
        radix_sort(keys, other_sort)
    assert (keys == expected).all()
    return sum(len(given) for (given,), _ in other_sort.call_args_list)


sizes = pytest.mark.parametrize(
    ("size", "chunk"),
    [*((2**16 + more, 2**18) for more in (0, 1, 63, 64, 255)), (300_001, 2**16)],
)


@sizes
@pytest.mark.parametrize("name", SPREAD)
def test_keys_that_are_spread_out_mostly_need_no_other_sort(name, size, chunk):
    assert keys_left_to_the_other_sort(SPREAD[name], size, chunk) < 0.2 * size


@sizes
@pytest.mark.parametrize("name", CROWDED)
def test_crowded_keys_go_to_the_other_sort_once(name, size, chunk):
    assert 0.2 * size < keys_left_to_the_other_sort(CROWDED[name], size, chunk) <= size
