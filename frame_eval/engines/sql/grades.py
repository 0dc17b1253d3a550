"""The places of ordered classes."""

import polars as pl

from frame_eval.engines.sql import nodes as n
from frame_eval.engines.sql.as_sql import SqlTranslator
from frame_eval.engines.sql.table import Script, Table
from frame_eval.formula.columns import GRADE, PREDICTED_GRADE
from frame_eval.reading.views import predicted_class
from frame_eval.request.classes import grades_of
from frame_eval.request.layout import Layout


def grades(script: Script, layout: Layout, classes: str, key: str) -> str:
    """The step of classes, each with its grade."""
    table, member, dtype = Table(script, classes, [], key), n.column(key), layout.labels[0].dtype
    if layout.classes is not None:
        grade = n.pick(member, list(map(n.double, grades_of(layout, layout.classes.to_list()))))
    elif isinstance(dtype, pl.Enum):
        labels = enumerate(map(script.dialect.text, dtype.categories))
        grade = n.first_of((n.eq(n.as_text(member), label), n.double(k)) for k, label in labels)
    else:
        grade = table.running("sum", n.double(1), falling=False)
    return table.select("grades", {key: member, GRADE.value: grade})


def with_predicted_grade(example: SqlTranslator, layout: Layout, grades: str, key: str) -> str:
    table = example.table
    predicted = table.column_for("predicted", example(predicted_class(layout)))
    renamed = {predicted: n.column(key), PREDICTED_GRADE.value: n.column(GRADE.value)}
    step = table.script.step("predicted_grades", n.select(renamed, grades))
    table.join(step, [PREDICTED_GRADE.value], [predicted])
    return table.settled()
