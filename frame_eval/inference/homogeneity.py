"""The chi-square test of whether two histograms agree, with sparse bins, weights and clusters.

Arrays have a row for each comparison, and the bins on their last axes.
"""

from typing import NamedTuple

import numpy as np

from frame_eval.formula.operations import Array

# Neighbouring bins are pooled until the smaller side expects this many effective rows in each.
_LEAST_EXPECTED = 5
# Pooling can hide rows that move to a rare bin, so this share of the error rate tests for that.
_SHARE_FOR_RARE_BINS = 0.1
# Set by simulation, on single days of flights against a reference of 60.
_LEAST_DOF_CAP = 14


class Histogram(NamedTuple):
    """Each bin's weight and squared weight, scaled so that both sum to the effective size."""

    weight: Array
    squares: Array


class ClusterProducts(NamedTuple):
    """Sums over the clusters of x yᵀ, where x and y are a cluster's shares of a side, by bin."""

    level: Array
    reference: Array
    shared: Array


def p_value(level: Histogram, reference: Histogram, clusters: ClusterProducts | None) -> Array:
    """Without weights, clusters or sparse bins, this is Pearson's test."""
    from scipy.special import chdtrc, fdtrc

    observed, rows, share = _as_counts(level, reference)
    expected = rows * np.minimum(share, 1 - share)
    is_rare, has_bins = (rows > 0) & (expected < _LEAST_EXPECTED), (rows > 0).sum(1) > 1
    if clusters is not None:  # a cluster's rows may all move together, so each counts as one row
        sides = (level, clusters.level), (reference, clusters.reference)
        size = np.maximum(*(side.weight.sum(1) * x.sum((1, 2)) for side, x in sides))[:, None]
        observed, rows = observed / size, rows / size
    rare, pool = _rare_bins(observed, rows, share, is_rare), _pools(expected)

    level, reference = (Histogram(*(_pooled(x, pool) for x in side)) for side in (level, reference))
    observed, rows, share = _as_counts(level, reference)
    # Pearson's statistic has too heavy a far tail where counts are small or weighted. Cressie and
    # Read's power of 2 / 3 keeps it nearer the chi-square distribution.
    is_plain = ~is_rare.any(1) & np.isclose(level.weight, level.squares).all(1) & (clusters is None)
    power = np.where(is_plain, 1, 2 / 3)[:, None]
    cells = (observed, share * rows), ((rows - observed).clip(0), (1 - share) * rows)
    terms = sum(found * ((found / fitted) ** power - 1) for found, fitted in cells)
    statistic = np.sum(2 * terms / (power * (power + 1)), 1, where=rows > 0).clip(0)
    dof = (rows > 0).sum(1) - 1
    if clusters is None:
        p = chdtrc(dof, statistic)
    else:
        merge = (pool[:, :, None] == np.arange(pool.shape[1])).astype(float)
        merged = ClusterProducts(*(merge.swapaxes(1, 2) @ x @ merge for x in clusters))
        effect, own_dof, cluster_dof = _design_effect(level, reference, merged)
        p = fdtrc(own_dof, own_dof * cluster_dof, statistic / dof / effect)
    either = np.minimum(p / (1 - _SHARE_FOR_RARE_BINS), rare / _SHARE_FOR_RARE_BINS)
    p = np.where(is_rare.any(1), np.where(dof > 0, either, rare), p)
    return np.where(has_bins, p.clip(0, 1), np.nan)


def _rare_bins(observed: Array, rows: Array, share: Array, is_rare: Array) -> Array:
    """The least binomial tail of the smaller side's rows in a rare bin, by Bonferroni's rule."""
    from scipy.special import betainc

    smaller = np.where(share <= 0.5, observed, rows - observed).clip(0)
    tail = betainc(smaller, rows - smaller + 1, np.minimum(share, 1 - share))
    return np.asarray(np.min(tail, 1, where=is_rare & (smaller > 0), initial=1) * is_rare.sum(1))


def _as_counts(level: Histogram, reference: Histogram) -> tuple[Array, Array, Array]:
    """The effective rows of the level and of both sides in each bin, and the level's share."""
    both, squares = level.weight + reference.weight, level.squares + reference.squares
    scale = both / np.where(squares > 0, squares, np.inf)
    observed, rows = level.weight * scale, both * scale
    return observed, rows, observed.sum(1, keepdims=True) / rows.sum(1, keepdims=True)


def _pools(expected: Array) -> Array:
    """Each bin's pool. Pools fill from the first bin, and a remainder joins the last full one."""
    pool = np.zeros(expected.shape, int)
    full, filling = np.zeros(len(expected), int), np.zeros(len(expected))
    for k, rows in enumerate(expected.T):
        pool[:, k], filling = full, filling + rows
        is_full = filling >= _LEAST_EXPECTED - 1e-9
        full, filling = full + is_full, np.where(is_full, 0, filling)
    return np.minimum(pool, (full[:, None] - 1).clip(0))


def _pooled(values: Array, pool: Array) -> Array:
    cell = pool + np.arange(len(pool))[:, None] * pool.shape[1]
    return np.bincount(cell.ravel(), values.ravel(), pool.size).reshape(pool.shape)


def _design_effect(
    level: Histogram, reference: Histogram, clusters: ClusterProducts
) -> tuple[Array, Array, Array]:
    """Rao and Scott's second-order correction: the mean design effect, and the F test's two dof.

    The covariance between two rows of a cluster is estimated from both sides together, so a level
    may be a single cluster.
    """
    sides, squares = (level, reference), level.squares + reference.squares
    sizes = [side.weight.sum(1) for side in sides]
    shares = [side.weight / size[:, None] for side, size in zip(sides, sizes, strict=True)]
    # The statistic divides each bin by its variance.
    scale = np.sqrt(squares.sum(1, keepdims=True) / np.where(squares > 0, squares, np.inf))

    def centred(products: Array, one: Array, other: Array) -> Array:
        products = products - one[:, :, None] * products.sum(1, keepdims=True)
        products = products - products.sum(2, keepdims=True) * other[:, None, :]
        return np.asarray(products * scale[:, :, None] * scale[:, None, :])

    def trace(matrices: Array) -> Array:
        return np.asarray(matrices.trace(axis1=1, axis2=2))

    (excess, pairs, all_pairs, apart), counts = np.zeros((4, 1)), []
    for side, size, share, products in zip(sides, sizes, shares, clusters, strict=False):
        leverage, sandwich = products.sum((1, 2)), centred(products, share, share)
        of_rows = centred(side.squares[:, :, None] * np.eye(share.shape[1]), share, share)
        # The part of the sandwich that comes from pairs of distinct rows, and their weight.
        excess = excess + (size**2 * sandwich.T - (1 - leverage) * of_rows.T).T
        pairs = pairs + (1 - leverage) * (size**2 * leverage - size)
        all_pairs, apart = all_pairs + leverage - 1 / size, apart + sandwich
        counts.append(1 / leverage)
    independent, dof = 1 / sizes[0] + 1 / sizes[1], (squares > 0).sum(1) - 1
    # The design effects are the eigenvalues of the identity plus `excess`, once it is scaled.
    factor = all_pairs / independent / np.where(pairs > 1e-9 * sizes[1], pairs, np.nan)
    factor = np.where((all_pairs < 1e-9 * independent) | (trace(excess) * factor < 0), 0, factor)
    total = dof + factor * trace(excess)
    total_of_squares = 2 * total - dof + factor**2 * np.square(excess).sum((1, 2))
    # What a cluster shares between the two sides cancels.
    shared = centred(clusters.shared, *shares)
    of_difference = apart - shared - shared.swapaxes(1, 2)
    paired, own_dof = trace(of_difference) / trace(apart), total**2 / total_of_squares
    is_paired = (paired > 1e-9) & (trace(apart) > 1e-9 * independent) & shared.any((1, 2))
    paired_dof = trace(of_difference) ** 2 / np.square(of_difference).sum((1, 2))
    own_dof = np.where(is_paired, np.minimum(own_dof, paired_dof), own_dof)
    # Real clusters have heavy tails, so the larger side adds few degrees of freedom.
    most = np.maximum(2 * np.minimum(*counts), _LEAST_DOF_CAP)
    cluster_dof = np.minimum(counts[0] + counts[1] - 2, most)
    return total / dof * np.where(is_paired, paired, 1), own_dof, cluster_dof
