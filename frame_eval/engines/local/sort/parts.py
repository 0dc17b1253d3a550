"""Sorting a batch by group and falling score, in parts that fit the processor's cache."""

import numpy as np
import polars as pl

from frame_eval import threads
from frame_eval.engines.local.batch import COPIES, Batch, Segments, concatenated_ranges, grouping_of
from frame_eval.engines.local.codes import Guesser, frequent_values
from frame_eval.engines.local.sort.keys import Partitioned, sort_keys
from frame_eval.engines.local.sort.packing import KEY, LEAST_FLOAT, KeyPacker
from frame_eval.formula.columns import LABEL, SCORE
from frame_eval.formula.operations import Array, join
from frame_eval.formula.term import Term

_KEY_BITS = 62
_MOST_EVEN_BUCKETS = 255
_SAMPLES_PER_BUCKET = 256
# A group gets a bucket of its own if it has both this share of a bucket and this share of all rows.
_LARGE_OF_BUCKET = 1 / 16
_LARGE_OF_ALL = 1 / 400


class SortedParts:
    """Partitions a batch into buckets of whole groups, which are sorted one at a time.

    Small buckets then share a part, since a scan has a fixed cost for each part.
    """

    def __init__(self, batch: Batch) -> None:
        self._batch, rows = batch, batch.groups.rows
        self._packer = KeyPacker(batch.columns)
        self._partitioned: Partitioned | None = None
        # Each part's buckets, and its number of rows.
        self._buckets, self.sizes = [[0]], [rows]
        if batch.groups.count > 1 and rows > threads.CHUNK_ROWS:
            self._bounds = _bucket_bounds(batch)
            self._partitioned, self._buckets, self.sizes = self._partition(), [], []
            full = min(1.25 * threads.CHUNK_ROWS, rows / 2)  # a lone part would leave threads idle
            for bucket, size in enumerate(self._partitioned.sizes):
                if not self.sizes or self.sizes[-1] + size > full:
                    self._buckets.append([])
                    self.sizes.append(0)
                self._buckets[-1].append(bucket)
                self.sizes[-1] += size

    def sort(self, part: int) -> Batch:
        buckets = [_sorted(self._bucket(bucket), self._packer) for bucket in self._buckets[part]]
        return buckets[0] if len(buckets) == 1 else _joined(buckets)

    def _partition(self) -> Partitioned:
        groups, packer, buckets = self._batch.groups, self._packer, len(self._bounds) - 1
        numbers = np.arange(buckets, dtype=np.min_scalar_type(buckets - 1))
        bucket_of_group = numbers.repeat(np.diff(self._bounds))

        def read(rows: slice) -> tuple[Array, list[Array]]:
            group = groups.group[rows]
            columns = [
                packer.keys(rows),
                *(values[rows] for values in packer.other_columns.values()),
            ]
            if buckets == groups.count:
                return group, columns
            narrow = group.astype(np.min_scalar_type(groups.count))
            return bucket_of_group.take(group, mode="wrap"), [*columns, narrow]

        return Partitioned(groups.rows, buckets, read)

    def _bucket(self, bucket: int) -> Batch:
        """Its cases, with packed keys in place of the scores."""
        batch, packer = self._batch, self._packer
        if self._partitioned is None:
            return Batch(packer.columns(), batch.groups, batch.slots, batch.precision)
        columns, (first, end) = self._partitioned.gather(bucket), self._bounds[bucket : bucket + 2]
        group = columns[-1] - columns[-1].dtype.type(first) if end - first > 1 else columns[-1]
        named = dict(zip([KEY, *packer.other_columns], columns, strict=False))
        return Batch(
            named, grouping_of(group, int(end - first)), batch.slots[first:end], batch.precision
        )


def _bucket_bounds(batch: Batch) -> Array:
    """The groups at which buckets begin, judged from a sample."""
    rows, count = batch.groups.rows, batch.groups.count
    even = min(-(-rows // threads.CHUNK_ROWS), _MOST_EVEN_BUCKETS)
    sampled = np.random.default_rng(0).integers(rows, size=even * _SAMPLES_PER_BUCKET)
    sample = np.sort(batch.groups.group[sampled]).astype(np.int64)
    groups, counts = np.unique(sample, return_counts=True)
    least = max(_LARGE_OF_BUCKET * _SAMPLES_PER_BUCKET, _LARGE_OF_ALL * len(sample))
    large = groups[counts >= least]
    return np.unique(np.concatenate([[0, count], sample[::_SAMPLES_PER_BUCKET], large, large + 1]))


def _sorted(bucket: Batch, packer: KeyPacker) -> Batch:
    if bucket.groups.count > 1 or packer.other_columns:
        columns = _sort_indexed(bucket, packer)
    else:
        sort_keys(bucket.columns[KEY], packer.orders_as_floats)
        columns = packer.unpack(bucket.columns[KEY])
    return Batch(columns, Segments.of_sizes(bucket.groups.sizes), bucket.slots, bucket.precision)


def _joined(buckets: list[Batch]) -> Batch:
    return Batch(
        {term: join([bucket.columns[term] for bucket in buckets]) for term in buckets[0].columns},
        Segments.of_sizes(join([bucket.groups.sizes for bucket in buckets])),
        join([bucket.slots for bucket in buckets]),
        buckets[0].precision,
    )


def _sort_indexed(bucket: Batch, packer: KeyPacker) -> dict[Term, Array]:
    """The bucket's columns in order, found by sorting one 64-bit value for each row.

    That value holds the group, then as many leading bits of the key as fit, then the row's number.
    """
    count = bucket.groups.rows
    row_bits = (count - 1).bit_length()
    key_bits = _KEY_BITS - row_bits - (bucket.groups.count - 1).bit_length()
    lost_bits = max((packer.greatest - packer.least).bit_length() - key_bits, 0)
    index = np.empty(count, np.uint64)

    def fill(rows: slice) -> None:
        value = np.subtract(bucket.columns[KEY][rows], np.uint64(packer.least), out=index[rows])
        value >>= np.uint64(lost_bits)
        value <<= np.uint64(row_bits)
        value += np.arange(LEAST_FLOAT + rows.start, LEAST_FLOAT + rows.stop, dtype=np.uint64)
        if bucket.groups.count > 1:
            value += bucket.groups.group[rows].astype(np.uint64) << np.uint64(key_bits + row_bits)

    threads.parallel(fill, threads.chunks(count))
    sort_keys(index, as_floats=True)
    index = index.view(np.int64)
    columns = {term: np.empty(count, values.dtype) for term, values in bucket.columns.items()}

    def gather(rows: slice) -> None:
        order = index[rows] & (2**row_bits - 1)
        for term, values in bucket.columns.items():
            values.take(order, out=columns[term][rows], mode="wrap")

    threads.parallel(gather, threads.chunks(count))
    columns.update(packer.unpack(columns.pop(KEY)))
    if lost_bits:
        rows, order = _misplaced(index, row_bits, columns[SCORE], packer.has_nan)
        for values in columns.values():
            values[rows] = values[order]
    return columns


def _misplaced(index: Array, row_bits: int, score: Array, has_nan: bool) -> tuple[Array, Array]:
    """The rows left out of order because the key's last bits were cut, and their true order."""
    rises = score[1:] > score[:-1]
    if has_nan:
        is_nan = np.isnan(score)
        rises |= is_nan[:-1] > is_nan[1:]
    rising = rises.nonzero()[0]
    prefix = index[rising] >> row_bits
    prefix = prefix[prefix == index[rising + 1] >> row_bits]
    if not len(prefix):
        return prefix, prefix
    prefix = np.unique(prefix)
    starts = np.searchsorted(index, prefix << row_bits)
    sizes = np.searchsorted(index, (prefix + 1) << row_bits) - starts
    rows = concatenated_ranges(starts, sizes)
    return rows, rows[np.lexsort((-score[rows], index[rows] >> row_bits))]


_LEAST_ROWS_PER_KIND = 8


def merge_repeats(batch: Batch) -> Batch:
    """Fewer cases, each with its number of `COPIES`; or the same, where that would not pay."""
    if batch.groups.rows <= threads.CHUNK_ROWS or batch.columns.keys() != {SCORE, LABEL}:
        return batch
    frequent = frequent_values(pl.Series(batch.columns[SCORE]))
    most_kinds = batch.groups.rows // _LEAST_ROWS_PER_KIND
    if frequent is None or len(frequent) * batch.groups.count * 2 > most_kinds:
        return batch
    return _counted(batch, frequent.to_numpy())


def _counted(batch: Batch, scores: Array) -> Batch:
    """One case for each of these scores, by group and label. Other cases stand alone."""
    score, label = batch.columns[SCORE], batch.columns[LABEL]
    guess, kinds = Guesser(scores), len(scores) * batch.groups.count * 2

    def count(rows: slice) -> tuple[Array, Array]:
        kind = guess(score[rows])
        missed = np.flatnonzero(scores[kind] != score[rows])
        if batch.groups.count > 1:
            kind *= batch.groups.count
            kind += batch.groups.group[rows]
        kind += kind
        kind += label[rows]
        kind[missed] = kinds
        return np.bincount(kind, minlength=kinds + 1)[:kinds], missed + rows.start

    spans = threads.chunks(len(score), max(threads.CHUNK_ROWS, 2 * kinds))
    counts, missed = zip(*threads.parallel(count, spans), strict=True)
    copies, singles = sum(counts[1:], counts[0]), np.concatenate(missed)
    met = np.flatnonzero(copies)
    position, group, is_positive = np.unravel_index(met, (len(scores), batch.groups.count, 2))
    columns = {
        SCORE: np.append(scores[position], score[singles]),
        LABEL: np.append(is_positive == 1, label[singles]),
        COPIES: np.append(copies[met], np.ones_like(singles)),
    }
    others = batch.groups.group[singles] if batch.groups.count > 1 else singles
    return batch._replace(
        columns=columns, groups=grouping_of(np.append(group, others), batch.groups.count)
    )
