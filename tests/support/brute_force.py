"""Every binary metric from its definition, in exact fractions, sharing no code with the package."""

import math
from fractions import Fraction
from itertools import pairwise

import numpy as np
from frames import ARGUMENTS
from scipy.optimize import brentq
from scipy.special import expit, logit


def exact(name):
    return Fraction(str(ARGUMENTS[name]))


def cells(rows, threshold):
    """(tp, fp, fn, tn) of rows of (label, score, weight)."""
    return tuple(
        sum(
            (Fraction(w) for y, p, w in rows if y == label and (p >= threshold) == flagged),
            Fraction(),
        )
        for label, flagged in ((1, True), (0, True), (1, False), (0, False))
    )


def thresholds(rows):
    return sorted({p for _, p, w in rows if w}, reverse=True)


def defined(formulas):
    """Each formula's value, or None where it divides by zero or has nothing to choose from."""
    values = {}
    for name, formula in formulas.items():
        try:
            values[name] = float(formula())
        except (ZeroDivisionError, ValueError):
            values[name] = None
    return values


def count_metrics(rows, threshold):
    tp, fp, fn, tn = cells(rows, threshold)
    n, pos, neg, beta = tp + fp + fn + tn, tp + fn, fp + tn, exact("beta")

    def kappa():
        chance = ((tp + fp) * pos + (fn + tn) * neg) / n**2
        return ((tp + tn) / n - chance) / (1 - chance)

    def net_benefit():
        if not 0 <= threshold < 1:
            raise ValueError
        return tp / n - fp / n * Fraction(threshold) / (1 - Fraction(threshold))

    return defined(
        {
            "tp": lambda: tp,
            "fp": lambda: fp,
            "fn": lambda: fn,
            "tn": lambda: tn,
            "prevalence": lambda: pos / n,
            "alert_rate": lambda: (tp + fp) / n,
            "accuracy": lambda: (tp + tn) / n,
            "error_rate": lambda: 1 - (tp + tn) / n,
            "precision": lambda: tp / (tp + fp),
            "recall": lambda: tp / pos,
            "specificity": lambda: tn / neg,
            "fpr": lambda: fp / neg,
            "fnr": lambda: fn / pos,
            "npv": lambda: tn / (tn + fn),
            "fbeta": lambda: tp / (tp + (fp + beta**2 * fn) / (1 + beta**2)),
            "f1": lambda: tp / (tp + (fp + fn) / 2),
            "fowlkes_mallows": lambda: math.sqrt(tp**2 / ((tp + fp) * pos)),
            "jaccard": lambda: tp / (n - tn),
            "balanced_accuracy": lambda: (tp / pos + tn / neg) / 2,
            "mcc": lambda: float(tp * tn - fp * fn) / math.sqrt((tp + fp) * pos * neg * (tn + fn)),
            "kappa": kappa,
            "youden_j": lambda: tp / pos + tn / neg - 1,
            "lift": lambda: tp * n / ((tp + fp) * pos),
            "lr_pos": lambda: (tp / pos) / (fp / neg),
            "lr_neg": lambda: (fn / pos) / (tn / neg),
            "net_benefit": net_benefit,
            "cost": lambda: exact("fp") * fp + exact("fn") * fn,
        }
    )


def ranking_metrics(rows):
    rows = [(y, p, Fraction(w)) for y, p, w in rows if w]
    pos, neg = (sum((w for y, _, w in rows if y == label), Fraction()) for label in (1, 0))
    cuts = thresholds(rows)
    table = [cells(rows, t) for t in cuts]

    def roc():
        return [(0 / neg, 0 / pos), *((fp / neg, tp / pos) for tp, fp, _, _ in table)]

    def pr():
        return [(0 / pos, None), *((tp / pos, tp / (tp + fp)) for tp, fp, _, _ in table)]

    def auc():
        pairs = [(p, q, w * v) for y, p, w in rows if y for x, q, v in rows if not x]
        return sum(w * (Fraction(1, 2) if p == q else p > q) for p, q, w in pairs) / (pos * neg)

    def eer():
        for (x0, y0), (x1, y1) in pairwise(roc()):
            if x1 + y1 >= 1:
                return x0 + (x1 - x0) * (1 - x0 - y0) / (x1 + y1 - x0 - y0)
        raise ValueError

    def eer_threshold():
        gaps = [abs(x + y - 1) for x, y in roc()[1:]]
        return cuts[gaps.index(min(gaps))]

    def best_precision(recall):
        return max(p for r, p in pr()[1:] if r >= recall)

    def partial_auc():
        limit, area = exact("max_fpr"), 0
        for (x0, y0), (x1, y1) in pairwise(roc()):
            if x0 < min(x1, limit):
                width = min(x1, limit) - x0
                area += width * (2 * y0 + (y1 - y0) * width / (x1 - x0)) / 2
        return area

    def min_dcf():
        miss, alarm = exact("c_miss") * exact("p_target"), exact("c_fa") * (1 - exact("p_target"))
        return min(miss * (1 - y) + alarm * x for x, y in roc()) / min(miss, alarm)

    def precision_at_k():
        k = exact("k")
        for (tp0, fp0, *_), (tp1, fp1, *_) in pairwise([(0, 0), *table]):
            if tp1 + fp1 >= k:
                return (tp0 + (tp1 - tp0) * (k - tp0 - fp0) / (tp1 + fp1 - tp0 - fp0)) / k
        raise ValueError

    return defined(
        {
            "roc_auc": auc,
            "gini": lambda: 2 * auc() - 1,
            "tied_pairs": lambda: (
                sum(w * v for y, p, w in rows for x, q, v in rows if y and not x and p == q)
                / (pos * neg)
            ),
            "ks": lambda: max(abs(y - x) for x, y in roc()),
            "eer": eer,
            "eer_threshold": eer_threshold,
            "average_precision": lambda: sum((r - q) * p for (q, _), (r, p) in pairwise(pr())),
            "interpolated_ap": lambda: sum(
                (r - q) * best_precision(r) for (q, _), (r, _) in pairwise(pr())
            ),
            "interpolated_ap_11": lambda: (
                sum(best_precision(Fraction(k, 10)) for k in range(11)) / 11
            ),
            "partial_auc": partial_auc,
            "recall_at_fpr": lambda: max(y for x, y in roc() if x <= exact("fpr")),
            "recall_at_alert_rate": lambda: max(
                tp / pos
                for tp, fp, *_ in [(0, 0), *table]
                if tp + fp <= exact("rate") * (pos + neg)
            ),
            "min_dcf": min_dcf,
            "recall_at_precision": lambda: max(r for r, p in pr()[1:] if p >= exact("precision")),
            "precision_at_recall": lambda: best_precision(exact("recall")),
            "precision_at_k": precision_at_k,
        }
    ) | retrieval_metrics(rows)


def retrieval_metrics(rows, k=ARGUMENTS["k"]):
    """A score of None was never retrieved."""
    positives = sum((Fraction(w) for y, _, w in rows if y), Fraction())
    listed = [row for row in rows if row[1] is not None]
    # The weight of the positives, and of all rows, at each score from the top.
    ties = [
        [sum(Fraction(w) for y, p, w in listed if p == t and y >= least) for least in (1, 0)]
        for t in thresholds(listed)
    ]

    def top():
        """For each tie in the top k: the hits that it adds, and the precision after it."""
        hits = taken = 0
        for pos, size in ties:
            if room := min(size, k - taken):
                hits, taken = hits + pos * room / size, taken + room
                yield pos * room / size, hits / taken

    def reciprocal_rank():
        order = sorted((-p, y) for y, p, w in listed for _ in range(int(w)))
        return next((1 / (r + 1) for r, (_, y) in enumerate(order) if y), 0) + 0 / positives

    def dcg(gains):
        return sum(gain / math.log2(rank + 2) for rank, gain in enumerate(gains[:k]))

    def ndcg():
        gains = [pos / size for pos, size in ties for _ in range(int(min(size, k)))]
        return dcg(gains) / dcg([1] * int(min(positives, k)))

    formulas = {
        "recall_at_k": lambda: sum(hits for hits, _ in top()) / positives,
        "ap_at_k": lambda: sum(hits * precision for hits, precision in top()) / positives,
    }
    if all(w == int(w) < 1000 for *_, w in rows):
        formulas |= {"reciprocal_rank": reciprocal_rank, "ndcg_at_k": ndcg}
        formulas["hit_rate_at_k"] = lambda: reciprocal_rank() >= 1 / k
        formulas["mrr_at_k"] = lambda: reciprocal_rank() * (reciprocal_rank() >= 1 / k)
    return defined(formulas)


def mean(rows, function):
    return sum(Fraction(w) * Fraction(function(y, p)) for y, p, w in rows) / sum(
        (Fraction(w) for *_, w in rows), Fraction()
    )


def binned(rows, edges):
    """The rows of each bin that has any, by the bin's number."""
    bins = {}
    for row in rows:
        bins.setdefault(sum(row[1] > edge for edge in edges[1:-1]), []).append(row)
    return dict(sorted(bins.items()))


def quantile_edges(rows, count):
    total, rising = sum(Fraction(w) for *_, w in rows), thresholds(rows)[::-1]
    below = {t: sum(Fraction(w) for _, p, w in rows if p <= t) for t in rising}
    edges = [min(t for t in rising if below[t] * count >= total * k) for k in range(count + 1)]
    if count > 1 and len(rising) > 1 and edges[1] == rising[-1]:
        edges[1] = rising[-2]
    return edges


def pooled(rows):
    """Adjacent violators pooled, from the lowest score up."""
    blocks = []
    for t in thresholds(rows)[::-1]:
        blocks.append([row for row in rows if row[1] == t])
        while len(blocks) > 1 and mean(blocks[-2], lambda y, _: y) >= mean(
            blocks[-1], lambda y, _: y
        ):
            blocks[-2:] = [blocks[-2] + blocks[-1]]
    return blocks


def root(falling):
    """Where a falling function crosses zero."""
    reach = 1.0
    while falling(-reach) < 0 or falling(reach) > 0:
        reach *= 4
    return brentq(falling, -reach, reach, xtol=1e-14, maxiter=500)


def logistic(rows, fits_slope):
    """The slope, or the intercept at a slope of 1, by solving one likelihood equation at a time."""
    y, p, w = np.array(rows, float).reshape(-1, 3).T
    x, sign = logit(p.clip(2**-52, 1 - 2**-52)), 2 * y - 1

    def overlap(v):
        return min(v[y == 0].max() - v[y == 1].min(), v[y == 1].max() - v[y == 0].min())

    def residuals(z):
        return w * sign * expit(-sign * z)

    def at_best_intercept(z):
        return z + root(lambda a: residuals(a + z).sum())

    if overlap(p) < 0 or (fits_slope and overlap(x) <= 1e-6):
        raise ValueError
    if fits_slope:
        return root(lambda b: residuals(at_best_intercept(b * x)) @ x)
    z = at_best_intercept(x)
    if w @ (expit(z) * expit(-z)) < 1e-6 * (residuals(z) @ y):  # too flat to have one top
        raise ValueError
    return (z - x)[0]


def binomial_tail(rows):
    n, k = (int(sum(w for y, _, w in rows if y >= least)) for least in (0, 1))
    p = float(mean(rows, lambda _, p: p))
    return sum(math.comb(n, i) * p**i * (1 - p) ** (n - i) for i in range(k, n + 1))


def probability_metrics(rows):
    rows = [row for row in rows if row[2]]

    def gaps(edges):
        total = sum(Fraction(w) for *_, w in rows)
        return [
            (sum(Fraction(w) for *_, w in b) / total, abs(mean(b, lambda y, p: y - Fraction(p))))
            for b in binned(rows, edges).values()
        ]

    def surprise(y, p):
        p = min(max(p, 2**-52), 1 - 2**-52)
        return -math.log(p if y else 1 - p)

    def brier(rows=rows):
        return mean(rows, lambda y, p: (Fraction(p) - y) ** 2)

    def with_own_rates(blocks):
        return brier([(y, mean(b, lambda y, _: y), w) for b in blocks for y, _, w in b])

    def noise():
        return sum(
            math.sqrt(sum(w * p * (1 - p) for _, p, w in b)) for b in binned(rows, tenths).values()
        )

    tenths = [k / 10 for k in range(11)]
    return defined(
        {
            "log_loss": lambda: mean(rows, surprise),
            "brier": brier,
            "brier_skill": lambda: 1 - brier() / with_own_rates([rows]),
            "mean_score": lambda: mean(rows, lambda _, p: p),
            "ece": lambda: sum(share * gap for share, gap in gaps(tenths)) + 0 * brier(),
            "ece_4_quantile": lambda: sum(s * gap for s, gap in gaps(quantile_edges(rows, 4))),
            "ece_floor": lambda: noise() * math.sqrt(2 / math.pi) / sum(w for *_, w in rows),
            "mce": lambda: max(gap for _, gap in gaps(tenths)),
            "brier_mcb": lambda: brier() - with_own_rates(pooled(rows)),
            "brier_dsc": lambda: with_own_rates([rows]) - with_own_rates(pooled(rows)),
            "oe_ratio": lambda: (
                math.fsum(y * w for y, _, w in rows) / math.fsum(p * w for _, p, w in rows)
            ),
            "calibration_slope": lambda: logistic(rows, True),
            "calibration_intercept": lambda: logistic(rows, False),
            "binomial_p": lambda: binomial_tail(rows),
            "brier_unc": lambda: with_own_rates([rows]),
        }
    )
