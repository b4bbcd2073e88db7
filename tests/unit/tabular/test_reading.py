"""read_table reads equivalent files alike, and raises ValueError for ambiguous ones."""

import gzip
import tracemalloc
import warnings
from datetime import datetime
from zipfile import ZipFile

from helpers import load, read_table
from helpers.data import DATA

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

CLEAN = """name,price,count,day
Zoë,1234.5,3,2024-01-25
Œuvre,,1200,2024-02-01
André,-0.25,7,2023-12-31
"""
EXPECTED = pd.DataFrame(
    {
        "name": ["Zoë", "Œuvre", "André"],
        "price": [1234.5, np.nan, -0.25],
        "count": [3, 1200, 7],
        "day": pd.to_datetime(["2024-01-25", "2024-02-01", "2023-12-31"]).as_unit("us"),
    }
)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture(scope="module")
def read_content(tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "my [own] table.csv"

    def read_content(content, **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return read_content


def write_workbook(path, **sheets):
    workbook = openpyxl.Workbook()
    for name, rows in sheets.items():
        worksheet = workbook.create_sheet(name)
        for row in rows:
            worksheet.append(row)
    workbook.save(path)
    return path


EQUIVALENT_FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "aligned with spaces": CLEAN.replace(",,", ",?,").replace(",", "   ").replace("\n", " \n "),
    "spaces and a tab": CLEAN.replace(",,", ",?,").replace(",", "   ").replace("   20", "\t20"),
    "spaces and decimal commas": GERMAN.replace(";;", ";NA;").replace(";", " "),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1234", "1.234").replace("1200", "1.200"),
    "thousands spaces": GERMAN.replace("1234", "1\u00a0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').replace("1200", '"1,200"'),
    "gzip": gzip.compress(CLEAN.encode()),
    **{name: CLEAN.encode(name) for name in ["utf-8-sig", "utf-16", "cp1252"]},
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,,,\n  \n"),
    "empty trailing columns": CLEAN.replace("\n", ",,\n"),
    "trailing separator below the header": CLEAN.replace("\n", ",\n").replace("day,", "day"),
    "all quoted": '"' + (CLEAN + ",,,").replace(",", '","').replace("\n", '"\n"') + '"',
    "padding": CLEAN.replace("Zoë", '"Zoë"').replace(",", " , "),
    "question mark": CLEAN.replace(",,", ", ? ,"),
    "accountant's minus": CLEAN.replace("-0.25", "(0.25)"),
    "typographic minus": CLEAN.replace("-0.", "−0."),
}


@pytest.mark.parametrize("form", EQUIVALENT_FORMS)
def test_equivalent_forms(read_content, form):
    assert_frame_equal(read_content(EQUIVALENT_FORMS[form]), EXPECTED)


@pytest.mark.parametrize(
    "title", ["Sales\n\n", "Sales,,,\n", ',"Sales\n2024"\n', "Made by,Ann\nSales; all\n"]
)
def test_title_skipped(read_content, title):
    with pytest.warns(UserWarning, match="Sales"):
        assert_frame_equal(read_content(title + CLEAN), EXPECTED)


@pytest.mark.parametrize("content", [CLEAN, GERMAN])
def test_no_header(read_content, content):
    names = [f"column_{number}" for number in range(1, 5)]
    assert_frame_equal(read_content(content.split("\n", 1)[1]), EXPECTED.set_axis(names, axis=1))


def test_header_of_text_table(read_content):
    assert (
        len(read_content("p,x\ne,x\np,b\n")) == len(read_content("kind,cap\np,x\ne,x\np,b\n")) == 3
    )


@pytest.mark.parametrize("sep", [";", "\t", "|"])
def test_separator_with_commas_in_text(read_content, sep):
    table = read_content("who;n\nLee, Ann;1\nRoy, Bo, Jr;2\nLi, Cy;3\n".replace(";", sep))
    assert table["n"].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    "date_format",
    ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%y", "%Y/%m/%d", "%d %b %Y", "%d-%b-%y"]
    + ["%A, %B %d, %Y", "%a %d %b %Y"]
    + ["%B %d, %Y", "%Y-%m-%dT%H:%M:%S", "%m/%d/%Y %I:%M %p", "%d/%m/%Y %H:%M"],
)
def test_date_formats(read_content, date_format):
    assert_frame_equal(
        read_content(EXPECTED.to_csv(index=False, date_format=date_format)), EXPECTED
    )


@pytest.mark.parametrize(
    ("content", "message", "options", "expected"),
    [
        ("a;b\n1.234;x\n2.500;y", r"'1.234' in row 2.*decimal=", {"decimal": ","}, [1234, 2500]),
        ('a,b\n"1,234",x\n7,y', r"'1,234' in row 2.*decimal=", {"decimal": ","}, [1.234, 7]),
        ("a,b\n" + "7,x\n" * 200 + '"1,234",y', "decimal=", {"decimal": "."}, [7] * 200 + [1234]),
        ("a\n01/02/2024", "dayfirst=", {"dayfirst": True}, [datetime(2024, 2, 1)]),
        ("a\n01/02/2024", "dayfirst=", {"dayfirst": False}, [datetime(2024, 1, 2)]),
        ("a\n1.5\n\nten\n2", "'ten' in row 4.*text=", {"text": "a"}, ["1.5", "ten", "2"]),
        ("a,b\n1,x\nten,y\n2,z", r"missing=\['ten'\]", {"missing": ["ten"]}, [1, np.nan, 2]),
        ("a,b\nx,1\ny,2\nTotal,3", "footer=", {"footer": 1}, ["x", "y"]),
        ("a,b,c\n1.5,1,1\nSource: a survey", "footer=", {"footer": 1}, [1.5]),
        ("a,2023,2024\nx,5,9\ny,6,2", "header=", {"header": True}, ["x", "y"]),
        ("1,,\n2,5,9\n3,7,1", "skip=", {"skip": 0}, [1, 2, 3]),
        ("a,2023\nx,5\ny,6", "header=", {"header": True}, ["x", "y"]),
        ("a,2000,2010,2020\nx,1.5,2.5,3.5\ny,1,2,3", "header=", {"header": True}, ["x", "y"]),
        ("a,1990,2021\nx,71,2.5\ny,68,3.5", "header=", {"header": True}, ["x", "y"]),
        ("a,2024-01-01\nx,71\ny,68", "header=", {"header": True}, ["x", "y"]),
        ("a\n25/03/45", "'25/03/45'.*max_year=", {"max_year": 2029}, [datetime(1945, 3, 25)]),
        ("a\n25 Mar 45", "max_year=", {"max_year": 2049}, [datetime(2045, 3, 25)]),
        ("a\n1,5\n2,5", "sep=", {"sep": ";"}, [1.5, 2.5]),
        ("a\n1\n2".encode("utf-16-le"), "encoding=", {"encoding": "utf-16-le"}, [1, 2]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_ambiguity_names_option(read_content, content, message, options, expected):
    with pytest.raises(ValueError, match=message):
        read_content(content)
    np.testing.assert_equal(read_content(content, **options).iloc[:, 0].tolist(), expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,c\n1,2,3\n4,5\n6,7,8", "Row 3 has 2 fields"),
        ("a,b,c\n1,2,3\n4,5,6,7\n6,7,8", "Row 3 has 4 fields"),
        ("a,b\n" + "1.5,2\n" * 500 + "3\n", "Row 502 has 1 fields"),
        ("a,b\n" + "1.5,2\n" * 500 + "oops,2\n", "'oops' in row 502"),
        ("a,b\n" + '"x",2\n' * 500 + '"y"\n', "Row 502 has 1 fields"),
        ("a,b\n" + '"x",2\n' * 500 + '"y,1\n"z,2\n', "quotation mark"),
        ("a,b\n" + '"x\ny",2\n' * 500 + '"1"2,3\n', "quotation mark in row 502"),
        ("a,b\n" + '"x,\n",2\n\n' * 500 + '"y" "z,w",1\n', "quotation mark in row 1002"),
        ("a,b\n" + '"x,\n",2\n\n' * 500 + "y,1,,2\n", "Row 1002 has 4 fields"),
        ("a,b\n" + '"1,234.5",x\n' * 500 + '"12,34.5",x\n', "'12,34.5' in row 502"),
        ("a\n" + "2024-01-05\n" * 500 + "now\n", "'now' in row 502"),
        ("a\n" + "2024-01-05\n" * 500 + "-2024-01-05\n", "'-2024-01-05' in row 502"),
        ("a\n" + "2024-01-05\n" * 500 + "2024\n", "'2024' in row 502"),
        ("a\n" + "2024-01-05\n" * 500 + "2024010512\n", "'2024010512' in row 502"),
        ("a\n" + "2024-01-05\n" * 500 + "2024-02-30\n", "row 502.*not a valid date"),
        ("a,b,\n" + "1,2\n" * 2 + "1,2,\n" * 2 + "3\n", "Row 6 has 1 fields"),
        ('a,b\n"x,1\ny,2\n"z,3\n', "quotation mark"),
        ("a;b\n1.5;x\n2,5;y", "'2,5' in row 3"),
        ("a\n13/01/2024\n01/13/2024", "dayfirst="),
        ("a\n2024-01-05\n2024-13-01", "not a valid date"),
        ("a\n2024-01-05\n2024-01-06\nsoon", "'soon' in row 4"),
        ("a,b,c\n" + "x,1,2\n" * 500 + '5",6",3,4\n', "Row 502 has 4 fields"),
        ("age body mass\n31 70\n45 80\n", "header, row 1, has 3 fields"),
        ("", "empty"),
        ("a,b\n", "no rows"),
        # Named, since the bytes hold the time of day and every worker must see the same id.
        pytest.param(gzip.compress(CLEAN.encode())[:-12], "damaged", id="cut-off gzip"),
        (b"PK\x03\x04 and no more", "damaged"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_malformed_file(read_content, content, message):
    with pytest.raises(ValueError, match=message):
        read_content(content)


def test_markers_kept_in_text(read_content):
    content = "region,cover,n\nNA,None,NA\nEU,full,2\n"
    assert read_content(content).iloc[0].tolist()[:2] == ["NA", "None"]
    assert read_content(content, missing=["NA"]).iloc[0].isna().tolist() == [True, False, True]


def test_row_of_markers_kept(read_content):
    assert len(read_content("a,b\n1.5,2.5\nNA,NA\n3.5,4.5\n")) == 3


@pytest.mark.parametrize(
    ("cells", "message", "expected"),
    [
        (["90210"] * 200 + ["02134"], "'02134' in row 202", None),
        (["12345678901234567890", "1"], "lose digits", None),
        (["250.01", "008"], "'008' in row 3", None),
        (["113803", "A/5 21", "PC 17", "STON 3", "C.A. 4", "3734"], "read as text", None),
        (["never"] * 30 + ["3", "17"], "read as text", None),
        (["5 kg", "700 g"], "read as text", None),
        (["$5.50", "-$3"], r"without its '\$'", [5.5, -3]),
        (["12%", "7.5%"], "without its '%'", [12, 7.5]),
    ],
)
def test_codes_and_units_warn(read_content, cells, message, expected):
    with pytest.warns(UserWarning, match=message):
        table = read_content("a,b\n" + "".join(f"{cell},1\n" for cell in cells))
    assert table["a"].tolist() == (expected or cells)


@pytest.mark.parametrize("code", ["007", '"007"', " 007", ' "007" '])
def test_code_below_sample_stays_text(read_content, code):
    with pytest.warns(UserWarning, match="'007' in row 203"):
        table = read_content("n,code\n" + "7,7\n" * 200 + f"7,NA\n7,{code}\n")
    assert table["n"].dtype == int
    np.testing.assert_equal(table["code"].tolist()[-3:], ["7", np.nan, "007"])


def test_rows_below_sample(read_content):
    content = "time,n\n" + "2024-01-05 10:00,1\n" * 200
    table = read_content(content + '\n"",""\n\u00a0\n5 Jan 2024 08:00,2,,\nNA,3\n')
    assert table["n"].dtype == int
    assert table["time"].tolist()[199:] == [
        datetime(2024, 1, 5, 10),
        datetime(2024, 1, 5, 8),
        pd.NaT,
    ]


@pytest.mark.parametrize("cell", ["1,5", "1,2345", "1234,567", "1,234,", "1,,234", "-0,123"])
def test_invalid_grouping_below_sample(read_content, cell):
    content = "price,n\n" + '"1,234.5",7\n' * 200
    assert read_content(content + '1,"-1,000,000"\n')["n"].iloc[-1] == -1_000_000
    with pytest.raises(ValueError, match=f"'{cell}' in row 202"):
        read_content(content + f'1,"{cell}"\n', decimal=".")


@pytest.mark.parametrize("first_note", ["x", "x,\n" * 500_000 + "x"], ids=["short", "1.5 MB"])
@pytest.mark.parametrize("last_line", ['"5""",7', '5",7', '  "5""" ,7'])
def test_quoted_line_feeds_in_large_file(read_content, first_note, last_line):
    note = 'a,"b"\n' * 50 + "c"
    table = pd.DataFrame({"note": ["x", first_note, *[note] * 3000], "n": range(3002)})
    content = table.to_csv(index=False, lineterminator="\n") + f",\n{last_line}\n"
    table.loc[len(table)] = ['5"', 7]
    assert_frame_equal(read_content(content, sep=","), table)
    with pytest.raises(ValueError, match="Row 3006 has 1 fields"):
        read_content(content + "x\n", sep=",")


def test_row_of_quoted_punctuation_kept(read_content):
    table = read_content('a,n\nx,1\n",",\n"""",\n" ",""\ny,2\n')
    assert table["a"].tolist() == ["x", ",", '"', "y"]


def test_literal_quote_between_spaces(read_content):
    table = read_content('size note n\n5" "a  b" 1\n7"  "c" 2\n')
    assert table.values.tolist() == [['5"', "a  b", 1], ['7"', "c", 2]]


def test_over_a_million_empty_rows(read_content):
    table = read_content("a,b\n1,x\n" + "2,y\n" * 100 + "\n" * 1_000_001 + "3,z\n")
    assert table["a"].tolist() == [1, *[2] * 100, 3]


def test_duplicate_and_empty_names(read_content):
    with pytest.warns(UserWarning, match="share the names"):
        table = read_content(",a,a,a_2,empty\n0,5,3,9,\n")
    assert list(table) == ["column_1", "a", "a_3", "a_2", "empty"]


def test_booleans_and_versions(read_content):
    table = read_content("a,b,c\nTRUE,true,1.2.10\nFALSE,,1.3.11\n")
    assert table.dtypes.astype(str).tolist()[:2] == ["bool", "boolean"]
    assert table["c"].tolist() == ["1.2.10", "1.3.11"]


def test_workbooks(tmp_path):
    rows = [list(EXPECTED), *EXPECTED.astype(object).where(EXPECTED.notna(), None).values.tolist()]
    with pytest.warns(UserWarning, match="Sales"):
        table = read_table(write_workbook(tmp_path / "one.xlsx", data=[["Sales"], [], *rows]))
    assert_frame_equal(table, EXPECTED)
    both = write_workbook(tmp_path / "two.xlsx", data=rows, other=[["x", "y"], [1.234, "Lee, Ann"]])
    with pytest.raises(ValueError, match=r"\['data', 'other'\].*sheet="):
        read_table(both)
    assert read_table(both, sheet="other")["x"].tolist() == [1.234]
    with pytest.warns(UserWarning, match="only 'data'"):
        table = read_table(write_workbook(tmp_path / "notes.xlsx", notes=[["Read me"]], data=rows))
    assert_frame_equal(table, EXPECTED)


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("pima", "pima-indians-diabetes.csv"),
        ("ionosphere", "ionosphere.csv"),
        ("wine", "winequality-red.csv"),
        ("concrete", "concrete.csv"),
    ],
)
def test_matches_course_loaders(name, file):
    expected = load(name)
    assert_frame_equal(read_table(DATA / file).set_axis(expected.columns, axis=1), expected)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    rows=st.lists(
        st.tuples(
            st.floats(-1e9, 1e9),
            st.integers(-(10**12), 10**12),
            st.text(" ,;\t\"'|\néx", max_size=6).map(lambda inside: f"a{inside}z"),
        ),
        max_size=6,
    ),
    sep=st.sampled_from(",;\t"),
    decimal=st.sampled_from(".,"),
    encoding=st.sampled_from(["utf-8", "utf-16", "cp1252"]),
)
def test_pandas_round_trip(read_content, rows, sep, decimal, encoding):
    table = pd.DataFrame([(0.5, 1, "word"), *rows], columns=["x", "n", "note"])
    content = table.to_csv(index=False, sep=sep, decimal=decimal).encode(encoding)
    assert_frame_equal(read_content(content), table, rtol=1e-12)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["(36.4)", "(2)"], [-36.4, -2]),
        (["36.4-", "2-"], [-36.4, -2]),
        (["1.5", "#NULL!", "#NAME?", "..."], [1.5, np.nan, np.nan, np.nan]),
        (["NA", "NA"], ["NA", "NA"]),
        (["1" + " 000" * 7, "2"], [1e21, 2]),
        (["18.00.00", "19.00.00"], ["18.00.00", "19.00.00"]),
        (["18.05.30", "09.45.10"], ["18.05.30", "09.45.10"]),
        (["25/03/55", "14/07/62"], [datetime(1955, 3, 25), datetime(1962, 7, 14)]),
        (["25-Mar-55", "1 Jul 24 10:30"], [datetime(1955, 3, 25), datetime(2024, 7, 1, 10, 30)]),
        (["01/01/2024", "2/02/2024"], [datetime(2024, 1, 1), datetime(2024, 2, 2)]),
        (["2024-01-01T02:00Z", "2024-01-02"], [datetime(2024, 1, 1, 2), datetime(2024, 1, 2)]),
    ],
    ids=str,
)
def test_column_values(read_content, cells, expected):
    table = read_content("a,b\n" + "".join(f"{cell},7\n" for cell in cells))
    np.testing.assert_equal(table["a"].tolist(), expected)


@pytest.mark.parametrize(
    ("cell", "timezone"),
    [
        ("2024-01-01T07:00Z", "UTC"),
        ("2024-01-01 07:00:00+00:00", "UTC"),
        ("2024-01-01T09:00+02:00", "Etc/UTC"),
        ("2024-01-01 01:30:00.0-0530", "Etc/UTC"),
        ("1 Jan 2024 4:00 PM +09:00", "Etc/UTC"),
    ],
)
def test_times_with_an_offset_keep_a_time_zone(read_content, cell, timezone):
    times = read_content(f"time,n\n{cell},1\nNA,2\n")["time"]
    assert str(times.dt.tz) == timezone
    assert times.tolist() == [pd.Timestamp("2024-01-01 07:00Z"), pd.NaT]


def test_times_with_and_without_an_offset(read_content):
    content = "time,n\n" + "2024-01-05 10:00,1\n" * 200 + "2024-01-05T10:00+02:00,2\n"
    with pytest.raises(ValueError, match="'2024-01-05 10:00' in row 2, among times with a UTC"):
        read_content(content)


@pytest.mark.parametrize("cell", ["-999", "-999,0", "−999", "(999)", "999-", " -999 "])
@pytest.mark.parametrize("other_cell", ["1,5", "1 000,5"])
def test_numeric_missing_marker_matches_any_notation(read_content, cell, other_cell):
    table = read_content(f"a;b\n{other_cell};x\n{cell};y\n", missing=["-999", "unknown"])
    assert table["a"].isna().tolist() == [False, True]


def test_repeated_values(read_content):
    content = "code,flag,day,price,city\n" + '07,true,31/01/2024,"1,200",Bern \n7,,,,\n' * 600
    table = read_content(content, text=["code"], decimal=".")
    assert table.iloc[-2].tolist() == ["07", True, datetime(2024, 1, 31), 1200, "Bern"]
    assert table.iloc[-1].dropna().tolist() == ["7"]


def test_explicit_encoding_is_strict(read_content):
    content = "city,n\nZürich,1\n".encode() + "Genève,2\n".encode("cp1252")
    with pytest.raises(ValueError, match="0xe8 in line 3.*encoding="):
        read_content(content, encoding="utf-8")


def test_cp1252_with_undefined_byte(read_content):
    table = read_content(b"city,n\nGen\xe8ve \x80,1\nx\x9dy,2\n")
    assert table["city"].tolist() == ["Genève €", "x\x9dy"]


def test_numpy_header(read_content):
    table = read_content("# age mass height\n31 70 170\n45 82 181\n")
    assert table.to_dict("list") == {"age": [31, 45], "mass": [70, 82], "height": [170, 181]}


@pytest.mark.parametrize("options", [{}, {"skip": 0}, {"header": True}], ids=str)
@pytest.mark.parametrize("sep", [" ", "\t", ","])
@pytest.mark.parametrize("labels", [["Ann", "Bo"], [1, 2]], ids=str)
def test_r_header(read_content, labels, sep, options):
    content = '"age" "mass"\n"{}" 31 70\n"{}" 45 82\n'.format(*labels).replace(" ", sep)
    with pytest.warns(UserWarning, match="row names"):
        table = read_content(content, **options)
    assert table.to_dict("list") == {"column_1": labels, "age": [31, 45], "mass": [70, 82]}


def test_pandas_index_header(read_content):
    table = read_content(",price\n0,1.5\n1,2.5\n")
    assert table.to_dict("list") == {"column_1": [0, 1], "price": [1.5, 2.5]}


@pytest.mark.parametrize("row", ["-,-,-,-", "----,---,-,--", "[-],[-],,"])
def test_row_of_dashes_skipped(read_content, row):
    with pytest.warns(UserWarning, match="Skipped row 2"):
        assert_frame_equal(read_content(CLEAN.replace("day\n", f"day\n{row}\n")), EXPECTED)


def test_column_selection(read_content):
    content = "a,b,c\n1,01/02/2024,x\n2,03/04/2024,y\n"
    assert read_content(content, columns=["c", "a"]).values.tolist() == [[1, "x"], [2, "y"]]
    with pytest.raises(ValueError, match=r"no columns \['d'\]"):
        read_content(content, columns=["d"])


@pytest.mark.parametrize(
    "options",
    [{"decimal": ";"}, {"sep": "::"}, {"header": 0}, {"skip": -1}, {"footer": 3}]
    + [{"encoding": "unknown"}, {"max_year": 30}, {"columns": []}],
    ids=str,
)
def test_invalid_option(read_content, options):
    with pytest.raises(ValueError, match=f"{next(iter(options))}.* must"):
        read_content(CLEAN, **options)


def replace_in_workbook(path, replacements):
    with ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    with ZipFile(path, "w") as archive:
        for name, part in parts.items():
            for old, new in replacements.items():
                part = part.replace(old, new)
            archive.writestr(name, part)
    return path


@pytest.mark.parametrize("options", [{}, {"decimal": ","}], ids=str)
def test_workbook_typed_cells(tmp_path, options):
    rows = [["x", "day", "flag"], [1.234, datetime(2024, 1, 2), True], ["1,5", "25/03/2024", False]]
    table = read_table(write_workbook(tmp_path / "a.xlsx", data=rows), **options)
    assert table.to_dict("list") == {
        "x": [1.234, 1.5],
        "day": [datetime(2024, 1, 2), datetime(2024, 3, 25)],
        "flag": [True, False],
    }


def test_numeric_workbook_cell_proves_no_decimal_mark(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", data=[["a", "b"], [1.5, "1,234"], [2.5, "7"]])
    with pytest.raises(ValueError, match="'1,234' in row 2.*decimal="):
        read_table(path)


def test_workbook_formulas(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", data=[["a", "b"], [1, 5], [2, "=A3*2"]])
    with pytest.raises(ValueError, match="B3 has a formula but no stored value"):
        read_table(path)
    replace_in_workbook(path, {"<v />": "<v>4</v>", "<v></v>": "<v>4</v>"})
    assert read_table(path)["b"].tolist() == [5, 4]


def test_damaged_worksheet(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", data=[["a", "b"], [1, 5]])
    with pytest.raises(ValueError, match="damaged"):
        read_table(replace_in_workbook(path, {"<v>5</v>": "<v>x</v>"}))


def test_strict_workbook(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", data=[["a", "day"], ["x", datetime(2024, 1, 2)]])
    namespaces = {
        f"schemas.openxmlformats.org/{part}/2006/": f"purl.oclc.org/ooxml/{part}/"
        for part in ["spreadsheetml", "officeDocument"]
    }
    table = read_table(replace_in_workbook(path, namespaces))
    assert table.to_dict("list") == {"a": ["x"], "day": [datetime(2024, 1, 2)]}


def test_byte_limit(read_content, tmp_path):
    with (tmp_path / "sparse.csv").open("wb") as file:
        file.truncate(200_000_001)
    with pytest.raises(ValueError, match="limit of 200,000,000 bytes"):
        read_table(tmp_path / "sparse.csv")
    with pytest.raises(ValueError, match="limit of 200,000,000 bytes"):
        read_content(gzip.compress(bytes(1_000_000)) * 201)


def test_cell_and_column_limits_bound_memory(read_content, tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["a", "b"])
    workbook.active["XFD20000"] = "x"
    workbook.save(tmp_path / "sparse.xlsx")
    read_content(CLEAN)  # Imports the decoder before memory is traced.
    tracemalloc.start()
    try:
        for content, unit in [
            ("a,b\n" + "1,2\n" * 50_000 + "1,2" + "," * 16_000, "cells"),
            ("a,b\n1,2" + "," * 1_000_000, "columns"),
            ((tmp_path / "sparse.xlsx").read_bytes(), "cells"),
        ]:
            with pytest.raises(ValueError, match=f"limit of .* {unit}"):
                read_content(content)
        assert tracemalloc.get_traced_memory()[1] < 250_000_000
    finally:
        tracemalloc.stop()


TOKENS = [*',,;\t| \n\n\n\r"#-(', "a", "é", "1", "07", "1.5", "1,234", "NA", "true", "$5", "9" * 20]
TOKENS += ["1e999", "2024-01-31", "31/12/99", "1 May 2024", " 25:61", "18.00.00", "Total"]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(TOKENS), max_size=30).map("".join) | st.binary(max_size=30))
def test_any_input_gives_table_or_value_error(read_content, content):
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            table = read_content(content)
    except ValueError as error:
        assert type(error) is ValueError  # Not a library's subclass, whose message names no option.
    else:
        assert len(table) > 0 and table.columns.is_unique
