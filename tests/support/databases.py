"""Running one call on each engine, and comparing what comes back with Polars."""

import contextlib
import itertools

import polars as pl
from frames import as_kind, assert_same, columns_of

import frame_eval as fe
from frame_eval.hosts.duckdb_host import DuckDBRelation
from frame_eval.hosts.spark_host import SparkFrame

_numbers = itertools.count()


class Engine:
    """`load` makes a frame of the engine's kind, and `query` runs `to_sql` on a table."""

    def __init__(self, connection, folder):
        self.connection, self.folder = connection, folder

    def file(self, data):
        path = self.folder / f"{next(_numbers)}.parquet"
        data.write_parquet(path)
        return str(path)

    def call(self, data, method, *args, **options):
        frame = self.load(data)
        result = getattr(fe.evaluate(frame), method)(*args, **options)
        assert type(result) is type(frame)
        return self.host(frame).collect(result)

    @contextlib.contextmanager
    def settings(self, settings):
        for name, value in settings.items():
            self.connection.sql(f"SET {name} = {value}")
        try:
            yield
        finally:
            for name in settings:
                self.connection.sql(f"RESET {name}")

    def query(self, data, *args, table=None, **options):
        table = table or f"scored_{next(_numbers)}"
        self.store(data, table)
        return self.fetch(fe.to_sql([table], *args, dialect=self.dialect, **options))


class DuckDB(Engine):
    dialect, host = "duckdb", DuckDBRelation

    def load(self, data):
        rows = self.connection.read_parquet(self.file(data))
        for name, dtype in data.schema.items():
            if isinstance(dtype, pl.Enum):  # Parquet has no such type
                members = ", ".join(map(repr, dtype.categories))
                rows = rows.project(f"* REPLACE ({name}::ENUM({members}) AS {name})")
        return rows

    def store(self, data, table):
        self.load(data).create_view(table)

    def fetch(self, text):
        result = self.connection.sql(text)
        return self.host(result).collect(result)


class Spark(Engine):
    dialect, host = "spark", SparkFrame

    def load(self, data):
        return self.connection.read.parquet(self.file(data))

    def store(self, data, table):
        self.load(data).createOrReplaceTempView("`" + table.replace("`", "``") + "`")

    def fetch(self, text):
        result = self.connection.sql(text)
        return self.host(result).collect(result)


class Postgres(Engine):
    dialect = "postgres"
    TYPES = (
        ("boolean", pl.Boolean),
        ("int4", pl.Int32),
        ("int8", pl.Int64),
        ("float4", pl.Float32),
        ("float8", pl.Float64),
        ("numeric", pl.Decimal),
        ("text", pl.String),
        ("date", pl.Date),
    )

    def store(self, data, table):
        from psycopg.sql import SQL, Identifier

        data = data.cast({pl.selectors.enum(): pl.String})
        types = {dtype: SQL(name) for name, dtype in self.TYPES}
        columns = SQL(", ").join(
            SQL("{} {}").format(Identifier(name), types[dtype.base_type()])
            for name, dtype in data.schema.items()
        )
        name = Identifier(table)
        self.connection.execute(SQL("CREATE TEMPORARY TABLE {} ({})").format(name, columns))
        with self.connection.cursor().copy(SQL("COPY {} FROM STDIN").format(name)) as copy:
            for row in data.iter_rows():
                copy.write_row(row)

    def fetch(self, text):
        cursor = self.connection.execute(text)
        dtypes = {self.connection.adapters.types[name].oid: dtype for name, dtype in self.TYPES}
        schema = {column.name: dtypes[column.type_code] for column in cursor.description}
        return pl.DataFrame(cursor.fetchall(), schema, orient="row")


def on_frame(kind, data, *args, **options):
    return columns_of(fe.evaluate(as_kind(data, kind)).metrics(*args, **options))


def on_expressions(data, label, score, *, metrics, by=None, **options):
    measure = pl.col(score).eval.metric
    values = [measure(metric, label, **options).alias(name) for name, metric in metrics.items()]
    if by is None:
        return columns_of(data.lazy().select(values))
    return columns_of(data.lazy().group_by(by).agg(values).sort(by, nulls_last=True))


def on_relation(engine, data, *args, **options):
    return columns_of(engine.call(data, "metrics", *args, **options))


def on_table(database, data, *args, **options):
    return columns_of(database.query(data, *args, **options))


def assert_as_on_polars(found, data, method, *args, tolerance=1e-9, **options):
    expected = getattr(fe.evaluate(data), method)(*args, **options)
    assert found.schema == expected.schema
    assert_same(found.to_dict(as_series=False), expected.to_dict(as_series=False), tolerance)


def check(engine, data, method, *args, tolerance=1e-9, **options):
    """The same columns, dtypes, rows and order as on Polars."""
    found = engine.call(data, method, *args, **options)
    assert_as_on_polars(found, data, method, *args, tolerance=tolerance, **options)
    return found


def check_sql(engine, data, *args, table=None, **options):
    found = engine.query(data, *args, table=table, **options)
    assert_as_on_polars(found, data, "metrics", *args, **options)
    return found
