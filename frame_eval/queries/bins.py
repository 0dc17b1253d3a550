"""`calibration` and `gains`: a row for each bin of scores."""

import math

import polars as pl

from frame_eval.checks.requirements import InputRequirements, covered_by_edges, probabilities_for
from frame_eval.errors import EvalError
from frame_eval.formula.binary import Binary, effective_size
from frame_eval.formula.bins import Binning
from frame_eval.formula.classes import Binarization
from frame_eval.formula.columns import LABEL, NEG, POS, SCORE, SHARE, accumulate
from frame_eval.formula.term import (
    NULL,
    ONE,
    Term,
    aggregate,
    apply,
    cum_sum,
    in_bin_below,
    is_not_null,
)
from frame_eval.queries.query import Output, Query, ends_of, positives
from frame_eval.queries.shapes import PerBin
from frame_eval.request.request import Request
from frame_eval.uncertainty.estimates import Interval, wilson
from frame_eval.uncertainty.methods import Method, bin_method
from frame_eval.uncertainty.options import Uncertainty
from frame_eval.uncertainty.weighted import by_label, share_ends


class Binned:
    """The per-bin terms that `calibration` and `gains` share."""

    def __init__(self, request: Request, binning: Binning, top_label: bool = False) -> None:
        self._request, self._binning, self._top_label = request, binning, top_label
        binary, s = request.binary, request.binary.sweep()
        self.index = index = binning.index(s)
        has_weight, is_weighted = POS + NEG > 0, binary.is_sampled
        if binning.strategy == "quantile" and is_weighted:
            # Zero-weight cases above all the others go to the highest bin that has weight.
            self.index = index = index.clip(0, index.filter(has_weight).max().fill_null(0))
        self.sums = binary.bins(binning, index)
        self.position = aggregate("max", index, index)
        self.mean_score = self.sums.score_sum / self.sums.weight
        self.observed = (self.sums.pos / self.sums.weight).clip(0, 1)
        if binning.edges:
            self.rows = binary.row_count(index)
            self.positive_rows = binary.rows.total(LABEL, index)
            scores = SCORE
            self.least, self.greatest = _min_max(binning.value(scores, s.scoring), index)
            self.lower, self.upper = (_edge(binning, self.position + k) for k in (0, 1))
        else:
            scores = s.threshold.filter(has_weight) if is_weighted else s.threshold
            row = SHARE if binary.soft else ONE
            *_, positives, negatives = accumulate(row if is_weighted else None)
            self.rows = binary.whole_rows(aggregate("sum", positives + negatives, index))
            self.positive_rows = aggregate("sum", positives, index)
            self.least, self.greatest = _min_max(binning.value(scores, s.scoring), index)
            self.lower = in_bin_below(self.greatest).fill_null(self.least)
            self.upper = self.greatest
            self.mean_score = self.mean_score.clip(self.least, self.greatest)
        self.neg = self._by_label(binary)[1]
        self._top_score = aggregate("max", scores, index)
        self.is_listed = self.rows > 0 if binning.edges else is_not_null(self.greatest)

    def weight_sum(self) -> list[Output]:
        if not self._request.binary.is_sampled:
            return []
        return [Output("weight_sum", pl.Float64, self.sums.weight)]

    def query(
        self,
        outputs: list[Output],
        requirements: InputRequirements,
        ci: Uncertainty | None,
        *,
        falling: bool = False,
    ) -> Query:
        """Build the query. With `ci`, the interval of `observed` follows the other columns."""
        request, resampled = self._request, None
        if ci is not None:
            if bin_method(request, ci) is Method.NONE:
                raise EvalError("Bins have no interval at another prevalence. Drop one of the two.")
            if bin_method(request, ci) is Method.BOOTSTRAP:
                resampled = ci, self._top_score
            ends = (None, None) if resampled else self.observed_ends(request.binary, ci.z)
            outputs = [*outputs, *ends_of("observed", ends)]
        binarization = Binarization.TOP if self._top_label else Binarization.ONE_VS_REST
        shape = PerBin(self.index, self.is_listed, falling, resampled, binarization)
        by_class = not self._top_label
        return Query(request, shape, outputs, requirements, by_class, every_class=False)

    def observed_ends(self, binary: Binary, z: float) -> Interval:
        """Wilson's interval for the share of positives, with the weights of the bin's own rows."""
        if not binary.is_sampled:
            return wilson(self.observed, self.rows, z)
        sums = [self._by_label(p) for p in (binary.observations, binary, binary.squares)]
        (m, k), (pos, neg), (_, squares) = sums
        ratio = _geometric_mean(pos / m / (neg / k), m * k / (m + k))
        ratio = ratio.fill_null(pos.sum() / m.sum() / (neg.sum() / k.sum())).fill_null(1)
        effect = _geometric_mean(k / effective_size(neg, squares), neg)
        return share_ends(*by_label(list(zip(*sums, strict=True)), ratio, effect, (NULL, NULL)), z)

    def _by_label(self, binary: Binary) -> tuple[Term, Term]:
        """Each bin's totals of positives and of negatives."""
        if self._binning.edges:
            return binary.total(LABEL, self.index), binary.total(~LABEL, self.index)
        s = binary.sweep()
        return aggregate("sum", s.pos, self.index), aggregate("sum", s.neg, self.index)


def _geometric_mean(values: Term, weights: Term) -> Term:
    return ((weights * values.log()).sum() / weights.sum()).exp()


def _min_max(values: Term, index: Term) -> tuple[Term, Term]:
    return aggregate("min", values, index), aggregate("max", values, index)


def _edge(binning: Binning, position: Term) -> Term:
    if binning.given_edges:
        return apply("edge_at", position, value=binning.given_edges)
    return position / binning.count


def calibration(
    request: Request, binning: Binning, ci: Uncertainty | None, top_label: bool = False
) -> Query:
    if top_label and not request.classes.single_label:
        raise EvalError(
            "top_label is for one label among several classes, with a score for each. Leave it"
            " out for a binary or multilabel problem."
        )
    if top_label and request.layout.only is not None:
        raise EvalError("top_label is one curve over every class, so it takes no only.")
    b = Binned(request, binning, top_label)
    outputs = [
        Output("bin", pl.Int64, b.position),
        Output("lower", pl.Float64, b.lower),
        Output("upper", pl.Float64, b.upper),
        Output("n", pl.Int64, b.rows),
        *b.weight_sum(),
        Output("mean_score", pl.Float64, b.mean_score),
        Output("observed", pl.Float64, b.observed),
    ]
    ranges = probabilities_for("calibration"), *covered_by_edges([b.index])
    requirements = InputRequirements(ranges, "top_label" if top_label else None)
    return b.query(outputs, requirements, ci)


def gains(request: Request, binning: Binning, ci: Uncertainty | None) -> Query:
    b = Binned(request, binning)
    # With explicit edges, a band has the same number in every group.
    band = binning.count - b.position if binning.edges else cum_sum(b.is_listed)
    weight, pos = cum_sum(b.sums.weight), cum_sum(b.sums.pos)
    base_rate = pos.max() / weight.max()
    has_mean = (b.least > -math.inf) | (b.greatest < math.inf)
    values = {
        "mean_score": b.mean_score.clip(b.least, b.greatest).filter(has_mean),
        "observed": b.observed,
        "lift": b.observed / base_rate,
        "cum_share": _share(weight),
        "cum_recall": _share(pos),
        "cum_lift": pos / weight / base_rate,
        "cum_gap": _share(pos) - _share(cum_sum(b.neg)),
    }
    outputs = [
        Output("band", pl.Int64, band),
        Output("min_score", pl.Float64, b.least),
        Output("max_score", pl.Float64, b.greatest),
        Output("n", pl.Int64, b.rows),
        *positives(request, b.positive_rows),
        *b.weight_sum(),
        *(Output(name, pl.Float64, value) for name, value in values.items()),
    ]
    return b.query(outputs, InputRequirements(tuple(covered_by_edges([b.index]))), ci, falling=True)


def _share(cumulative: Term) -> Term:
    """A cumulative sum as a fraction of its final value, so that it ends at exactly 1."""
    return cumulative / cumulative.max()
