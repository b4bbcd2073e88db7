"""At prediction a value means what it meant in training, or the error names it."""

import json
from decimal import Decimal

from helpers.tabular.preprocessing import TablePreprocessor
from helpers.tabular.reading import read_table
from helpers.tabular.schema import (
    apply_schema,
    convert_to_frame,
    list_text_columns,
    split_into_chunks,
)

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

WORDS = np.array(["good", "bad", "très", "room", "food", "好", "slow", "clean"])


def convert_each(function):
    return lambda column: column.astype(object).map(function, na_action="ignore")


def convert_to(dtype):
    return lambda column: column.astype(dtype)


def generate_dates(codes):
    return pd.Series(pd.Timestamp("2020-01-13") + pd.to_timedelta(29 * codes, "D"))


# For each type: a function from integer codes to values, the representations that infer that type,
# and further representations that are valid at prediction.
COLUMN_TYPES = {
    "number": (
        lambda codes: pd.Series(codes * 1.25 - 7),
        [
            *map(convert_to, ["float64", "float32", "Float64", object, "str"]),
            convert_each(Decimal),
            lambda column: column.astype("str").fillna("?"),
        ],
        [convert_to("category")],
    ),
    "boolean": (
        lambda codes: pd.Series(codes % 2 == 0, dtype="boolean"),
        [*map(convert_to, ["boolean", object, "category", "string", "Int64", "Float64"])],
        [convert_each(lambda value: str(value).upper())],
    ),
    "integer category": (
        lambda codes: pd.Series(codes, dtype="Int64"),
        [convert_to("category"), lambda column: column.astype(float).astype("category")],
        [
            *map(convert_to, ["Int64", float, object, "string"]),
            lambda column: column.astype(float).astype("str").fillna("NA"),
        ],
    ),
    "postcode": (
        lambda codes: pd.Series([f"{code:05}" for code in codes]),
        [*map(convert_to, ["str", "string", object, "category"])],
        [pd.to_numeric],
    ),
    "string category": (
        lambda codes: pd.Series(np.array(["NA", "None", "grün", "=1"])[codes % 4]),
        [*map(convert_to, ["str", object, "category"]), lambda column: column.fillna("")],
        [],
    ),
    "date": (
        generate_dates,
        [
            *map(convert_to, ["datetime64[ns]", "datetime64[s]", object, "str", "category"]),
            lambda column: column.dt.date,
            lambda column: column.dt.to_period("D"),
            lambda column: column.dt.strftime("%Y-%m-%dT%H:%M:%S"),
        ],
        [],
    ),
    "date with time zone": (
        lambda codes: generate_dates(codes).dt.tz_localize("Europe/Paris"),
        [*map(convert_to, ["datetime64[us, Europe/Paris]", object, "str"])],
        [lambda column: column.dt.tz_convert("Asia/Tokyo")],
    ),
    "duration": (
        lambda codes: pd.Series(pd.to_timedelta(codes, "min")),
        [convert_to("timedelta64[s]"), convert_each(pd.Timedelta.to_pytimedelta)],
        [convert_to("str")],
    ),
    "text": (
        lambda codes: pd.Series(
            [
                " ".join(WORDS[[code % 8, code // 8, row % 8, row // 8 % 8]])
                for row, code in enumerate(codes)
            ]
        ),
        [*map(convert_to, ["str", object])],
        [convert_to("category"), lambda column: column.str.upper()],
    ),
}


def fit_schema(values, name="x"):
    table = pd.DataFrame({name: values})
    return TablePreprocessor().fit(table, np.arange(len(table))).schema_


def encode_values(schema, values, unseen=None):
    return apply_schema(schema, pd.DataFrame({"x": values}), unseen)


@pytest.mark.parametrize("column_type", COLUMN_TYPES)
@settings(derandomize=True, max_examples=12, deadline=None)
@given(data=st.data())
def test_features_survive_json_and_any_representation(column_type, data):
    generate_values, training_forms, prediction_forms = COLUMN_TYPES[column_type]
    rng = np.random.default_rng(data.draw(st.integers(0, 1000)))
    codes = rng.integers(data.draw(st.sampled_from([3, 60])), size=150)
    values = generate_values(codes).mask(rng.random(150) < data.draw(st.sampled_from([0, 0.1])))
    table = pd.DataFrame({7: data.draw(st.sampled_from(training_forms))(values)})
    task = data.draw(st.sampled_from(["classification", "regression"]))
    preprocessor = TablePreprocessor(task).fit(table, codes % 3)
    expected = preprocessor.transform(table).to_numpy()
    assert expected.std(axis=0).max() > 0.1
    schema = json.loads(json.dumps(preprocessor.schema_, allow_nan=False))
    for convert in training_forms + prediction_forms:
        for rows in (slice(None), slice(1), slice(0)):
            actual = apply_schema(schema, convert_to_frame({7: convert(values).iloc[rows]}))
            np.testing.assert_array_equal(actual, expected[rows])


@pytest.mark.parametrize(
    ("training_values", "value", "shown"),
    [
        ([1.0, 2000.0], "1,200", "'1,200'"),
        ([1.0, 2.0], pd.Timestamp("2020"), "2020"),
        ([1.0, 2.0], pd.Timedelta(1, "D"), "1 days"),
        ([True, False], "maybe", "'maybe'"),
        (["2020-01-13", "2021-02-01"], "01/02/2020", "'01/02/2020'"),
        (["13/01/2020", "01/02/2021"], "01/13/2020", "'01/13/2020'"),
        (["2020-01-13", "2021-02-01"], 2020, "2020"),
        (["2020-01-13", "2021-02-01"], "today", "'today'"),
        (["2020-01-13", "2021-02-01"], "2020-01-13 00:00+09:00", "09:00"),
        (pd.date_range("2020", periods=2, tz="Asia/Tokyo"), "2020-01-13", "'2020-01-13'"),
        (["2020-01-13 08:00+09:00", "2021-02-01 09:00+09:00"], "2020-01-13 08:00", "08:00"),
        (pd.to_timedelta([1, 2], "D"), 5, "5"),
        (pd.to_timedelta([1, 2], "D"), "5", "'5'"),
        (["yes", "no"], True, "True"),
        (["red", "blue"], 1, "1"),
        (pd.Categorical([1, 1200]), "1,200", "'1,200'"),
        (["012", "0012"], 12, "12"),
    ],
)
def test_invalid_value_names_column_and_value(training_values, value, shown):
    with pytest.raises(ValueError, match=f"Column 'x' held .* got .*{shown}"):
        encode_values(fit_schema(training_values), [value])


def test_training_date_format_resolves_ambiguous_dates():
    schema = fit_schema(["13/01/2020", "01/06/2021"])
    first, second, other = encode_values(schema, ["01/02/2021", "2021-02-01", "2021-01-02"])
    np.testing.assert_array_equal(first, second)
    assert not np.array_equal(first, other)


def test_distinct_strings_stay_distinct():
    values = ["NA", "None", "none", "?", "012", "12", None]
    assert len(np.unique(encode_values(fit_schema(values), values), axis=0)) == len(values)


def test_unseen_categories_reported():
    unseen = {}
    encode_values(fit_schema(["012", "013"]), ["012", "12", "014", None, ""], unseen)
    assert unseen == {"x": {"12", "014"}}


def test_extreme_values_clipped():
    features = encode_values(fit_schema([0.0, 1.0]), [np.inf, -np.inf, 1e308, 3.4e38])
    np.testing.assert_allclose(features[:, 0], [3, -3, 3, 3])


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        ({"x": 1}, ValueError, r"pd.DataFrame\(\[X\]\)"),
        ([1, 2], ValueError, "2-D array"),
        ("rows.csv", ValueError, "got str"),
        (sparse.eye_array(2), TypeError, "sparse"),
        (pd.DataFrame([[1, 2]], columns=[7, "7"]), ValueError, "more than one column named"),
    ],
)
def test_invalid_container(X, error, message):
    with pytest.raises(error, match=message):
        convert_to_frame(X)


@pytest.mark.parametrize("X", [{"b": [2], "a": [1]}, [{"b": 2, "a": 1}], [[1, 2]]])
def test_containers_matched_by_name(X):
    assert convert_to_frame(X, ["a", "b"]).iloc[0].to_dict() == {"a": 1, "b": 2}


def test_chunk_size_does_not_grow_with_rows():
    schema = fit_schema([0.0, 1.0])
    small, large = (
        [len(chunk) for chunk in split_into_chunks(schema, np.zeros((row_count, 1)))]
        for row_count in (100_000, 1_000_000)
    )
    assert max(small) == max(large) and sum(large) == 1_000_000


def test_padding_and_missing_markers_do_not_depend_on_the_file_reader():
    schema = fit_schema([" Private", " State", None, "none"])
    expected = encode_values(schema, [" Private", None, None, "none"])
    assert len(np.unique(expected, axis=0)) == 3
    np.testing.assert_array_equal(encode_values(schema, ["Private", "NA", "?", "none"]), expected)


def test_numeric_categories_are_not_read_as_text():
    assert list_text_columns(fit_schema(pd.Categorical([1000, 2000]))) == []
    assert list_text_columns(fit_schema(["01", "02"])) == ["x"]


@pytest.mark.parametrize(
    ("cells", "marker"),
    [
        (["1.5", "2.5"], "-999"),
        (["1", "2"], "99"),
        (["red", "blue"], "unknown"),
        (["2024-01-31", "2024-05-01"], "1900-01-01"),
    ],
)
def test_missing_marker_of_the_training_file_stays_missing(tmp_path, cells, marker):
    path = tmp_path / "table.csv"
    path.write_text("\n".join(["x", *cells * 10, marker]))
    training_table = read_table(path, header=True, missing=[marker])
    preprocessor = TablePreprocessor().fit(training_table)
    pd.testing.assert_frame_equal(
        preprocessor.transform(read_table(path, header=True)),
        preprocessor.transform(training_table),
    )


def test_marker_among_the_training_values_is_a_value(tmp_path):
    (tmp_path / "table.csv").write_text("x\n0\n1\n2\n")
    table = read_table(tmp_path / "table.csv", missing=["0", "-1"]).fillna(0)
    assert TablePreprocessor().fit(table).schema_["read_options"]["missing"] == ["-1"]
