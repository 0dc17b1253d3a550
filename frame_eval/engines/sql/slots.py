"""Terms over classes, on a table with a slot for each class of each group.

Parts meet by UNION ALL and GROUP BY: null keys then match, and a part may lack a group.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from frame_eval.engines.sql import nodes as n
from frame_eval.engines.sql.as_sql import Translator, aggregated
from frame_eval.engines.sql.cases import CLASS, Frame
from frame_eval.engines.sql.nodes import Columns, Node
from frame_eval.engines.sql.problems import Part, Problems
from frame_eval.engines.sql.table import Table
from frame_eval.formula.classes import View, each, whole
from frame_eval.formula.term import ONE, Term, walk
from frame_eval.request.layout import Kind

_IS_LISTED = "is_listed"


def slots(frame: Frame, terms: Iterable[Term], *, per_class: bool) -> Translator:
    """A row for each slot, where the terms can be translated. A binary group is one slot.

    Without `per_class` the slots are only to be aggregated, and may include one of no class.
    """
    kind = frame.request.layout.kind
    is_binary = kind is Kind.BINARY
    views: dict[tuple[View, bool], list[Term]] = defaultdict(list)
    for term in walk([*terms, *_row_counts(frame)]):
        if term.op in ("each", "whole"):
            views[term.value, term.op == "each"].append(term)

    of_groups: list[Part] = []
    of_classes: list[Part] = []
    columns = {}
    for (view, by_class), wanted in views.items():
        problems = Problems(frame.cases(view, by_class))
        parts, columns[view, by_class] = problems.aggregate(term.args[0] for term in wanted)
        (of_classes if by_class and not is_binary else of_groups).extend(parts)
    # With no keys at all, an aggregate gives its one row even for an empty input.
    name = _merged(frame, "grouped", frame.keys, of_groups, frame.totals() if frame.keys else [])
    if not is_binary:
        shared = [column for part in of_groups for column in part.columns]
        spread = _spread(frame, Part(name, shared), every_class=per_class or kind is not Kind.LONG)
        name = _merged(frame, "slots", [*frame.keys, CLASS], [*of_classes, spread])
        if per_class:
            known = n.all_of(n.is_present(n.column(CLASS)), n.is_present(n.column(_IS_LISTED)))
            name = frame.script.step("class_slots", n.select({}, name, star=True, where=known))

    table = Table(frame.script, name, frame.keys)
    values: dict[Term, Node] = {}
    for key, wanted in views.items():
        found = {term: aggregated(term, n.column(c)) for term, c in columns[key].items()}
        in_view = Translator(table, found)
        values |= {term: in_view.number(term.args[0]) for term in wanted}
    return Translator(table, values)


def _row_counts(frame: Frame) -> list[Term]:
    """Terms that between them see every row, so that every group gets its slots."""
    rows = ONE.sum()
    if frame.request.layout.kind is Kind.BINARY:
        return [each(rows), *[each(rows, View.DROPPED)] * frame.request.drops_missing]
    return [whole(rows, View.EXAMPLES), *[whole(rows, View.DROPPED)] * frame.request.drops_missing]


def _spread(frame: Frame, groups: Part, every_class: bool) -> Part:
    """Each group's values, on each of its slots or on one slot of no class."""
    values = {**n.columns([*frame.keys, *groups.columns]), _IS_LISTED: n.double(1)}
    if every_class:
        query = n.select({**values, CLASS: n.column(CLASS)}, groups.name)
        query = n.joined(query, frame.classes, side="LEFT")
    else:
        query = n.select({**values, CLASS: n.NULL}, groups.name)
    return Part(frame.script.step("spread", query), [*groups.columns, _IS_LISTED])


def _merged(
    frame: Frame, hint: str, keys: list[str], parts: list[Part], totals: Sequence[Columns] = ()
) -> str:
    if len(parts) == 1 and not totals:
        return parts[0].name
    script, absent = frame.script, n.as_double(n.NULL)
    blank = {column: absent for part in parts for column in part.columns}
    queries = [n.select(n.columns(keys) | blank | n.columns(p.columns), p.name) for p in parts]
    if totals:
        place = {key: n.column(key) if key in totals[0] else n.NULL for key in keys}
        queries.append(n.select(place | blank, script.step("grand_totals", n.listed(totals))))
    table = Table(script, script.step("parts", n.stacked(queries)), keys)
    return table.aggregate(hint, {column: n.call("max", n.column(column)) for column in blank})
