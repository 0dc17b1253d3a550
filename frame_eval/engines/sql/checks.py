"""Validates the data in SQL. The query fails with the message of the first broken rule."""

import re
from collections.abc import Sequence
from itertools import groupby

from sqlglot import exp

from frame_eval.checks import rules
from frame_eval.checks.requirements import InputRequirements
from frame_eval.checks.rules import Labels, RowRules, Rule
from frame_eval.engines.sql import nodes as n
from frame_eval.engines.sql.as_sql import SqlTranslator
from frame_eval.engines.sql.cases import CLASS_KEY, Frame
from frame_eval.engines.sql.nodes import Node
from frame_eval.engines.sql.table import CteBuilder, Table, tables_of
from frame_eval.formula.term import Term, outer_aggregates
from frame_eval.reading.inputs import folded


class Checks:
    def __init__(
        self, frame: Frame, requirements: InputRequirements, list_rules: Sequence[Rule]
    ) -> None:
        request, self._ctes = frame.request, frame.ctes
        self._of_rows = [RowRules.of_input(request, m, requirements) for m in request.layout.models]
        row_rules = [*list_rules, *(rule for model in self._of_rows for rule in model.rules)]
        self._statistics = self._aggregate(row_rules, frame.reader())
        problem = self._first_broken(row_rules, self._statistics)
        if class_rules := list(rules.class_rules(request)):
            of_classes = self._aggregate(class_rules, _classes(frame))
            broken = self._first_broken(class_rules, of_classes)
            problem = n.call("coalesce", problem, n.scalar(broken, of_classes.table.flush()))
        frame.require(self._statistics.table.select("checks", {"problem": problem}))

    def negative_label(self) -> Node:
        """The label that is not `pos_label`, or null where the rows do not show it."""
        labels = [m.negative_label for m in self._of_rows if m.negative_label is not None]
        if not labels:
            return n.NULL
        label = n.call("coalesce", *map(self._statistics, labels), n.NULL)
        return n.scalar(label, self._statistics.table.flush())

    def _aggregate(self, rule_list: Sequence[Rule], translate: SqlTranslator) -> SqlTranslator:
        """Aggregate the statistics that the rules need into a table of one row."""
        terms = outer_aggregates(t for rule in rule_list for t in (rule.is_broken, *rule.shown))
        names = {term: self._ctes.new_column(term.op) for term in terms}
        values = {
            name: n.count(translate(t.args[0])) if t.op == "sum" else translate.aggregate(t)
            for t, name in names.items()
        }
        cte = translate.table.aggregate("findings", values or {"n": n.count()})
        return SqlTranslator(Table(self._ctes, cte, []), {t: n.column(c) for t, c in names.items()})

    def _first_broken(self, rule_list: Sequence[Rule], statistics: SqlTranslator) -> Node:
        # Several models repeat the label's rules. Each is written once, with its first message.
        distinct = {rule.is_broken: rule for rule in reversed(rule_list)}
        order = dict.fromkeys(rule.is_broken for rule in rule_list)
        branches = [(statistics(t), self._message(distinct[t], statistics)) for t in order]
        # Adjacent messages share a common ending. `||` stays null if no rule is broken.
        problems = [
            n.followed_by(n.case_when((t, n.concat(*parts[:-1])) for t, parts in alike), advice)
            for advice, alike in groupby(branches, key=lambda one: one[1][-1])
        ]
        return n.call("coalesce", *problems) if problems else n.as_text(n.NULL)

    def _message(self, rule: Rule, statistics: SqlTranslator) -> list[Node]:
        """The rule's message in parts, of which the last is a literal."""
        # NUL marks where each statistic goes. Users' text is quoted by repr, so it holds no NUL.
        marked = rule.message(*(f"\0{k}" for k in range(len(rule.statistics))))
        return [
            self._as_text(rule.statistics[int(piece)], statistics) if k % 2 else self._text(piece)
            for k, piece in enumerate(re.split("\0([0-9])", marked))
        ]

    def _as_text(self, statistic: Term | Labels, statistics: SqlTranslator) -> Node:
        if isinstance(statistic, Term):
            return statistics(statistic)
        first, second = statistics(statistic.first), statistics(statistic.second)

        def spelled(label: Node) -> list[Node]:
            if statistic.are_text:
                return [self._text("'"), label, self._text("'")]
            # A label of unknown type is read as a float, though it is most likely an integer.
            return [n.call("regexp_replace", n.as_text(label), *map(self._text, ("[.]0$", "")))]

        rest = n.concat(self._text(", "), *spelled(second))
        return n.concat(*spelled(first), n.when(n.ne(first, second), rest, self._text("")))

    def _text(self, text: str) -> Node:
        return self._ctes.dialect.text(text)


def share_one_pass(ctes: CteBuilder) -> None:
    """If one GROUP BY alone reads the checked rows, let it also aggregate the checks' statistics.

    The input is then read once without being stored, and the checks filter the groups instead.
    """
    queries = {name: cte.this for name, cte in ctes.definitions.items()}

    def readers(source: str) -> list[str]:
        return [name for name, query in queries.items() if source in tables_of(query)]

    if readers("input_rows") != ["findings", "checked"]:
        return
    chain = ["checked"]
    while chain[-1] != "cases_totals":
        name, *others = readers(chain[-1]) or [""]
        if others or not name.startswith(("examples", "cases_totals")):
            return
        if queries[name].find(exp.Join, exp.Where, exp.Array):  # these change the number of rows
            return
        chain.append(name)
    queries[chain[1]].append("expressions", exp.Star())  # it carries the input's columns along
    statistics = queries["findings"].expressions
    groups = ctes.add("groups", queries["cases_totals"].select(*statistics), materialized=True)
    merges = {"COUNT": "sum", "MIN": "min", "MAX": "max"}
    merged = {s.alias: n.call(merges[s.this.name], n.column(s.alias)) for s in statistics}
    ctes.definitions["findings"].set("this", n.select(merged, groups))
    ctes.definitions["cases_totals"].set("this", queries["checked"].from_(groups))
    ctes.definitions["checked"].set("this", n.select({}, "input_rows", star=True))
    ctes.definitions["input_rows"].set("materialized", None)
    order = ["input_rows", *chain[:-1], groups, *queries]
    ctes.definitions = {name: ctes.definitions[name] for name in order}


def guarded(last: exp.Select, frame: Frame) -> exp.Select:
    """The final SELECT, made to run the frame's checks whatever the user does with its result."""
    ctes, dialect, problem = frame.ctes, frame.ctes.dialect, n.column("problem")
    if dialect.guards_input:
        # An optimiser may skip the input's filter when it can count the rows without reading any.
        return last.where(dialect.guard(problem, frame.checks[0]), copy=False)
    # Each check is one more branch of a union, and either fails or has no rows. Its shuffle makes
    # it run among the first stages, and no filter can be pushed past its opaque column.
    source = last.args["from_"].name
    parts = last.walk(prune=lambda part: isinstance(part, exp.Subquery))
    names = dict.fromkeys(part.name for part in parts if isinstance(part, exp.Column))
    branches = [n.select(n.columns(names), source)]
    for check in frame.checks:
        fails = n.negated(dialect.passes(problem))
        alarm = n.select({"nothing": dialect.opaque(n.NULL)}, check, where=fails)
        alarm.set("hint", exp.Hint(expressions=[n.call("repartition", n.integer(1))]))
        nothing = [n.column("nothing")] * len(names)
        branches.append(exp.select(*nothing).from_(ctes.add("alarm", alarm)))
    return last.from_(
        exp.table_(ctes.add("guarded", n.union_all(branches)), alias=source), copy=False
    )


def _classes(frame: Frame) -> SqlTranslator:
    """The table that `class_rules` runs over."""
    sources = list(rules.class_sources(frame.request))
    known = {flag: n.lt(n.integer(0), n.column(flag.value)) for _, _, flag in sources}
    is_text, label = sources[0][0].is_text, n.column(CLASS_KEY)
    translate = SqlTranslator(Table(frame.ctes, frame.classes, []), known)
    translate.known[rules.CLASS_LABEL] = label = n.as_text(label) if is_text else label
    if is_text:
        alike = translate.table.column_for("folded", translate(folded(rules.CLASS_LABEL)))
        first = translate.table.define("first", n.window(n.call("min", label), [alike]))
        translate.known[rules.FIRST_SPELLING] = first
    return translate
