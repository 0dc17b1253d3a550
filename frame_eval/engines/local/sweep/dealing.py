"""Dealing rows into buckets, a chunk at a time, so that each chunk is read while it is in cache."""

from collections.abc import Callable, Sequence

import numpy as np

from frame_eval import threads
from frame_eval.formula.as_numpy import Array


class Dealt:
    """Columns whose rows are ordered by bucket within each chunk."""

    def __init__(
        self, rows: int, buckets: int, read: Callable[[slice], tuple[Array, Sequence[Array]]]
    ) -> None:
        """`read` gives the bucket of each row of a chunk, and the chunk's columns."""
        self._columns = [np.empty(rows, values.dtype) for values in read(slice(0, 0))[1]]
        numbers = np.arange(buckets, dtype=np.min_scalar_type(buckets - 1))

        def arrange(chunk: slice) -> Array:
            """Order a chunk's rows by bucket, and give the bounds between the buckets."""
            bucket, columns = read(chunk)
            bucket = bucket.astype(numbers.dtype, copy=False)
            order = bucket.argsort(kind="stable")  # a counting sort, at 8 or 16 bits
            for values, dealt in zip(columns, self._columns, strict=True):
                values.take(order, out=dealt[chunk], mode="wrap")
            return np.append(bucket.searchsorted(numbers, sorter=order) + chunk.start, chunk.stop)

        self._offsets = np.array(threads.parallel(arrange, threads.chunks(rows)))
        self.sizes: list[int] = np.diff(self._offsets.sum(axis=0)).tolist()

    def gather(self, bucket: int) -> list[Array]:
        """The columns of one bucket."""
        stretches = self._offsets[:, bucket : bucket + 2].tolist()
        return [np.concatenate([values[a:b] for a, b in stretches]) for values in self._columns]
