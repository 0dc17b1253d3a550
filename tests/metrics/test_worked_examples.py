"""Worked examples, reported faults of other tools, and values that others have published."""

import json

import polars as pl
import pytest
from frames import ROOT, SHARED, assert_same, call, shared_file

import frame_eval as fe


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


CASES = read(ROOT / "tests/data/cases.jsonl")
PUBLISHED = read(SHARED / "published.jsonl")


def run(case, frame, kind):
    args = dict(case["args"])
    if isinstance(args.get("metrics"), dict):
        args["metrics"] = {
            name: m if isinstance(m, str) else getattr(fe.metrics, m[0])(**m[1])
            for name, m in args["metrics"].items()
        }
    return call(frame, kind, case["method"], **args)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(case, kind):
    dtypes = {name: getattr(pl, dtype) for name, dtype in case.get("dtypes", {}).items()}
    frame = pl.DataFrame(case["data"], schema_overrides=dtypes, strict=False)
    if "raises" not in case:
        assert_same(run(case, frame, kind), case["columns"], 1e-12)
        return
    with pytest.raises(fe.EvalError) as raised:
        run(case, frame, kind)
    for word in case["raises"]:
        assert word.lower() in str(raised.value).lower()


@pytest.mark.parametrize("line", range(len(PUBLISHED) or 1))
def test_published(line, kind):
    shared_file("published.jsonl")
    case = PUBLISHED[line]
    frame = pl.read_csv(shared_file(f"data/{case['file']}"), infer_schema_length=None)
    result = pl.DataFrame(run(case, frame, kind))
    for where, column, value, tolerance in case["values"]:
        found = (result.filter(**where) if where else result)[column].item()
        assert found == pytest.approx(value, abs=tolerance, rel=0), (where, column)
