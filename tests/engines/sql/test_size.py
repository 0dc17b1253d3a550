"""A term that is used many times is written once, so the SQL grows as the formula does."""

import pytest

import frame_eval as fe
from frame_eval.formula.term import where

sqlglot = pytest.importorskip("sqlglot", reason="needs the sql extra")

# Each uses its operand at least twice. Written out, n of them would take 2 ** n copies.
STEPS = {
    "arithmetic": lambda x: x * (1 - x),
    "where": lambda x: where(x < 0.5, x + 1, x / 2),
    "clip": lambda x: (x + 1).clip(x / 2, x * 2),
    "Horner": lambda x: ((0.1 * x + 0.2) * x + 0.3) * x + 0.4,
    "functions": lambda x: (x.sqrt() + x.log()).exp().fill_null(x),
    "flags": lambda x: (x > 0) & ~(x > 1) | (x == 2),
}


def nested(step, depth):
    def formula(cells):
        value = cells.tp / cells.fp
        for _ in range(depth):
            value = step(value)
        return value

    return fe.metrics.from_counts("nested", formula)


@pytest.mark.parametrize("name", STEPS)
def test_the_text_is_linear_in_the_depth(name):
    short, middle, long = (
        len(fe.to_sql("t", "y", "p", metrics=nested(STEPS[name], depth))) for depth in (1, 11, 21)
    )
    assert long - middle < 2 * (middle - short) < 60_000


def reads_of_the_input(text):
    """How often the table is read once each step is written out where it is used, as Spark does."""
    statement, reads = sqlglot.parse_one(text, "spark"), {"alarm": 0, "t": 1}
    for step in statement.ctes:
        tables = step.this.find_all(sqlglot.exp.Table)
        reads.setdefault(step.alias, sum(reads[table.name] for table in tables))
    return reads[statement.args["from_"].name]


def test_windows_that_need_no_other_share_a_join():
    def centred(depth):
        def formula(s):
            values = [s.tp]
            for _ in range(depth):
                values.append(STEPS["Horner"](values[-1]))
            return sum((value - value.max()).min() for value in values)

        return fe.to_sql(
            "t", "y", "p", metrics=fe.metrics.from_sweep("m", formula), dialect="spark"
        )

    assert reads_of_the_input(centred(8)) == reads_of_the_input(centred(0)) <= 5


@pytest.mark.parametrize("dialect", ["duckdb", "postgres", "spark"])
def test_one_auc_computes_no_column_that_it_does_not_read(dialect):
    statement = sqlglot.parse_one(fe.to_sql("t", "y", "p", metrics="auc", dialect=dialect), dialect)
    made = {value.alias for step in statement.ctes for value in step.this.expressions} - {""}
    assert len(made) > 20
    assert made <= {column.name for column in statement.find_all(sqlglot.exp.Column)}


@pytest.mark.parametrize("dialect", ["duckdb", "postgres", "spark"])
def test_no_line_breaks_within_a_name_or_a_text(dialect):
    name, label = "a, CASE WHEN (b OR c) THEN  d FROM e", " SELECT f,  g ELSE 'h' " * 6
    text = fe.to_sql("t", name, "p", metrics="f1", pos_label=label, dialect=dialect)
    statement = sqlglot.parse_one(text, dialect)
    assert name in {found.name for found in statement.find_all(sqlglot.exp.Identifier)}
    texts = {found.name for found in statement.find_all(sqlglot.exp.Literal)}
    assert label in texts
    assert not any("\n" in found for found in texts)
