"""Terms as straight-line NumPy programs.

A `Graph` lowers terms to function calls, and computes equal calls once. It then schedules the calls
that some outputs need into `Block`s, which hold no data and can be run any number of times.
"""

import copy
from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from frame_eval.formula.operations import Array, Kind
from frame_eval.formula.term import Rows, Term

# A value's name. A step's output has a number. An input has any other key: a term for a column,
# a table for the grouping of its rows, or text.
Key: TypeAlias = Any
Values: TypeAlias = dict[Key, Any]

# The input that holds the float type that the scores came in.
PRECISION = "precision"
# A table needs no grouping where its terms read only their own row, and scalars.
DEFAULT_INPUTS: Mapping[Key, Any] = {PRECISION: np.float64, **dict.fromkeys(Rows)}


class Step(NamedTuple):
    function: Callable[..., Any]
    inputs: tuple[Key, ...]
    output: int
    # The values that no later step reads. Their memory is used again while it is still in cache.
    released: tuple[Key, ...] = ()


class Block(NamedTuple):
    steps: tuple[Step, ...]
    outputs: tuple[Key, ...]
    constants: Mapping[Key, Any]

    def run(self, values: Values) -> list[Any]:
        """Add each step's output to `values`, which holds the inputs, and return the outputs."""
        values.update(self.constants)
        read = values.__getitem__
        if not self.steps:
            return list(map(read, self.outputs))
        with np.errstate(all="ignore"):
            for function, inputs, output, released in self.steps:
                values[output] = function(*map(read, inputs))
                for key in released:
                    del values[key]
        return list(map(read, self.outputs))


class Graph:
    """The calls that compute some terms. A term that is no operation on others is an input."""

    def __init__(self, inputs: Iterable[Term] = (), *, shares_casts: bool = True) -> None:
        """`inputs` are further terms that will be supplied.

        Without `shares_casts`, each use of a Float32 column widens it anew. That is for rows with
        a column per class, whose widened copies would otherwise all be held at once.
        """
        self.steps: list[Step] = []
        self.keys: dict[Term, Key] = {term: term for term in inputs}
        self.precision: Key = PRECISION
        self._shares_casts = shares_casts
        self._numbers: dict[Hashable, int] = {}

    def fork(self) -> Self:
        """A graph that adds to the same steps, but may lower a term differently."""
        other = copy.copy(self)
        other.keys = {}
        return other

    def call(self, function: Callable[..., Any], *inputs: Key, identity: Any = None) -> int:
        """The key of a call's result. `identity` tells apart calls that would look the same."""
        number = self._numbers.setdefault(identity or (function, *inputs), len(self.steps))
        if number == len(self.steps):
            self.steps.append(Step(function, inputs, number))
        return number

    def constant(self, value: Any) -> int:
        written = repr(float(value) if isinstance(value, float) else value)
        return self.call(partial(constant, value), identity=(type(value), written))

    def value(self, term: Term) -> Key:
        if term not in self.keys:
            self.keys[term] = self.lower(term)
        return self.keys[term]

    def groups(self, table: object) -> Key:
        """The key of the object that says how a table's rows belong to groups."""
        return table

    def lower(self, term: Term) -> Key:
        operation, args, table = term.operation, term.args, term.rows
        if term.op == "constant":
            return self.constant(np.float64(term.value))
        if operation.kind is Kind.AGGREGATE:
            groups = self.groups(args[0].rows)
            return self.call(aggregate, self.constant(term.op), groups, self.value(args[0]))
        if (function := operation.numpy) is None:
            return term
        if operation.kind is Kind.FOLD:
            operands = (self.on_rows(arg, table) for arg in args)
            start = [self.constant(0.0)] if term.op == "total" else []
            return reduce(partial(self.call, function), operands, *start)
        if operation.kind is Kind.ARITHMETIC:
            inputs = [self.as_floats(arg, table) for arg in args]
        else:
            tests = len(args) if operation.kind is Kind.LOGICAL else int(term.op == "where")
            args = (*(a if a.is_flag else a != 0 for a in args[:tests]), *args[tests:])
            inputs = [self.on_rows(arg, table) for arg in args]
        return self.call(function, *self.parameters(term), *inputs)

    def parameters(self, term: Term) -> list[Key]:
        """What an operation's function takes before the operands."""
        keys = [self.precision] if term.operation.takes_precision else []
        return [*keys, self.constant(term.value)] if term.operation.takes_value else keys

    def on_rows(self, term: Term, table: object) -> Key:
        """A term's values, shaped to broadcast over a table."""
        if term.rows is table or term.op in ("constant", "literal"):
            return self.value(term)
        return self.call(broadcast, self.groups(table), self.value(term))

    def as_floats(self, term: Term, table: object) -> Key:
        """Casting flags and counts once is faster than letting each operation do it."""
        key = self.on_rows(term, table)
        if term.op in _ALWAYS_FLOATS or (term.op == "column" and term.rows is Rows.SWEEP):
            return key
        return self.call(as_floats, key, identity=None if self._shares_casts else object())

    def compile(self, terms: Iterable[Term]) -> Block:
        return self.block(map(self.value, terms))

    def block(self, outputs: Iterable[Key], known: Container[Key] = ()) -> Block:
        return self.schedule([outputs], known)[0]

    def schedule(self, stages: Iterable[Iterable[Key]], known: Container[Key] = ()) -> list[Block]:
        """A block for the outputs of each stage. They are to be run in order, on the same values.

        The steps whose outputs are `known` are left out.
        """
        outputs, done, chosen = list(map(tuple, stages)), set[int](), []
        for keys in outputs:
            waiting, needed = list(keys), []
            while waiting:
                key = waiting.pop()
                if type(key) is int and key not in done and key not in known:
                    done.add(key)
                    needed.append(key)
                    waiting += self.steps[key].inputs
            chosen.append(sorted(needed))
        last_use = {key: n for numbers in chosen for n in numbers for key in self.steps[n].inputs}
        released: dict[int, tuple[Key, ...]] = dict.fromkeys(done, ())
        for key in done.difference(*outputs):
            released[last_use[key]] += (key,) if self.steps[key].inputs else ()
        blocks = []
        for numbers, keys in zip(chosen, outputs, strict=True):
            steps = [self.steps[n] for n in numbers]
            calls = tuple(Step(f, inputs, n, released[n]) for f, inputs, n, _ in steps if inputs)
            blocks.append(Block(calls, keys, {n: f() for f, inputs, n, _ in steps if not inputs}))
        return blocks


_ALWAYS_FLOATS = frozenset({"constant", "add", "sub", "mul", "div", "sqrt", "log", "clip", "sum"})


def calculate(terms: Sequence[Term], inputs: Mapping[Any, Any]) -> list[Array]:
    """Compile some terms and run them at once, for a computation that is not repeated."""
    graph = Graph((key for key in inputs if isinstance(key, Term)), shares_casts=False)
    return graph.compile(terms).run({**DEFAULT_INPUTS, **inputs})


def constant(value: Any) -> Any:
    return value


def as_floats(values: Array) -> Array:
    return values.astype(float, copy=False)


def broadcast(groups: Any, per_group: Array) -> Any:
    return groups.broadcast(per_group) if per_group.ndim else per_group


def aggregate(op: str, groups: Any, per_row: Array) -> Any:
    return groups.reduce(op, per_row)
