"""`dense-nets predict` writes a model's predictions, or one error and no file."""

import re
import shlex
import shutil
import subprocess
import sys
from io import StringIO
from pathlib import Path

from dense_nets.__main__ import main
from helpers import load_model, read_table, save_model, table_regressor

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

CLASSIFIER_DIRECTORY = Path(__file__).parents[1] / "fixtures/saved_models/format-1-classifier"
CONTENT = "id,size,0,notes\n007,1.5,a,01/02/2024\n008,2.5,b,03/04/2024\n009,,a,05/06/2024\n"
ROWS = pd.DataFrame({"size": [1.5, 2.5, np.nan], 0: ["a", "b", "a"]})


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    generator = np.random.default_rng(0)
    X = pd.DataFrame({"size": generator.normal(size=100), 0: generator.choice(["a", "b"], 100)})
    model = table_regressor(random_state=0, epochs=2, ensemble_size=1).fit(X, 3 * X["size"])
    return save_model(model, parent=tmp_path_factory.mktemp("models"))


@pytest.fixture
def run_predict(model_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_command(content, *flags, model=model_directory):
        Path("input.csv").write_text(content, encoding="utf-8")
        main(["predict", str(model), "input.csv", "--output", "output.csv", *flags])
        return pd.read_csv("output.csv", dtype={"id": str})

    return run_command


def test_regressor_output(run_predict, model_directory, capsys):
    output = run_predict(CONTENT, "--id", "id", "--id", "size")
    assert list(output) == ["id", "size", "prediction", "lower", "upper"]
    assert output["id"].tolist() == ["007", "008", "009"]
    assert_frame_equal(output.iloc[:, 2:], load_model(model_directory).predict_table(ROWS))
    assert capsys.readouterr() == ("Wrote 3 predictions to output.csv.\n", "")


def test_format_1_classifier_output(run_predict):
    rows, expected = (
        pd.read_json(CLASSIFIER_DIRECTORY / name, orient="table")
        for name in ["rows.json", "expected.json"]
    )
    output = run_predict(rows.to_csv(index=False), model=CLASSIFIER_DIRECTORY)
    assert_frame_equal(output, expected.reset_index(drop=True), atol=1e-5)


def test_batches_keep_order_and_warn_once(run_predict, capsys):
    content = "id,size,0\n" + "".join(f"{n},1,new{n // 40_000}\n" for n in range(50_001))
    output = run_predict(content, "--id", "id")
    assert output["id"].astype(int).tolist() == list(range(50_001))
    assert re.fullmatch(r"Warning: Column '0' .* not seen in training.*\n", capsys.readouterr().err)


def test_progress_bar_on_terminal(run_predict, monkeypatch):
    class Terminal(StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", Terminal())
    run_predict(CONTENT)
    assert re.search(r"Predicting: +0%.*Writing: 100%", sys.stderr.getvalue(), re.DOTALL)


@pytest.mark.parametrize(
    ("content", "advice", "expected_sizes"),
    [
        ("size;0\n1.234;a\n", "--decimal=,", [1234]),
        ("size,0\n1,a\nno data,b\n3,a\n", "--missing='no data'", [1, np.nan, 3]),
        ("0,size\na,1\nb,2\nTotal,3\n", "--footer=1", [1, 2]),
    ],
)
def test_advice_works_as_flag(run_predict, content, advice, expected_sizes):
    with pytest.raises(SystemExit, match=advice):
        run_predict(content)
    output = run_predict(content, "--id", "size", *shlex.split(advice))
    np.testing.assert_equal(output["size"].tolist(), expected_sizes)


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("weight,0\n1,a\n", [], r"no columns \['size'\]"),
        (CONTENT, ["--id", "key"], r"no columns \['key'\]"),
        ("size,0,lower\n1,a,2\n", ["--id", "lower"], "output already has"),
        ("size,0\nbig,a\n", ["--header"], "'size' held numbers in training; got 'big'"),
        ("size,0\n", ["--header"], "no rows of data.*--no-header"),
    ],
)
def test_invalid_input(run_predict, tmp_path, content, flags, message):
    with pytest.raises(SystemExit, match=f"^Error: .*{message}"):
        run_predict(content, *flags)
    assert [path.name for path in tmp_path.iterdir()] == ["input.csv"]


def test_corrupt_model(run_predict, model_directory, tmp_path):
    copy = shutil.copytree(model_directory, tmp_path / "model")
    (copy / "network.keras").write_bytes(b"PK")
    with pytest.raises(SystemExit, match="^Error: .*network.keras is corrupt"):
        run_predict(CONTENT, model=copy)


@pytest.mark.parametrize(
    ("model", "input_name", "output_name", "message"),
    [
        ("absent", "input.csv", "output.csv", "not a saved model"),
        (CLASSIFIER_DIRECTORY, "absent.csv", "output.csv", "absent.csv does not exist"),
        (CLASSIFIER_DIRECTORY, "input.csv", "input.csv", "already exists"),
        (CLASSIFIER_DIRECTORY, "input.csv", "absent/output.csv", "output directory"),
        (CLASSIFIER_DIRECTORY, "input.csv", "output.xlsx", "output is CSV"),
    ],
)
def test_path_errors_precede_tensorflow_import(
    tmp_path, break_tensorflow, model, input_name, output_name, message
):
    break_tensorflow("raise RuntimeError")
    (tmp_path / "input.csv").write_text(CONTENT)
    arguments = ["-m", "dense_nets", "predict", model, input_name, "--output", output_name]
    result = subprocess.run([sys.executable, *arguments], cwd=tmp_path, capture_output=True)
    assert result.returncode == 1
    assert re.fullmatch(f"Error: .*{message}.*", result.stderr.decode().strip())
    assert (tmp_path / "input.csv").read_text() == CONTENT


def test_percentages_need_a_flag(run_predict):
    content = "size,0\n12%,a\n7%,b\n"
    with pytest.raises(SystemExit, match="'size' has percentages.*--strip-percent"):
        run_predict(content)
    assert not Path("output.csv").exists()
    assert len(run_predict(content, "--strip-percent")) == 2


@pytest.fixture(scope="module")
def dated_model_directory(tmp_path_factory):
    """A model whose training file has a numeric missing marker, short years and UTC offsets."""
    directory, generator = tmp_path_factory.mktemp("models"), np.random.default_rng(0)
    dates = pd.date_range("1921", periods=100, freq="4999h")
    columns = {
        "size": [-999, *generator.normal(size=99)],
        "born": dates.strftime("%d %b %y"),
        "zoned": dates.strftime("%Y-%m-%d %H:%M+09:00"),
        "naive": dates,
        "target": generator.normal(size=100),
    }
    pd.DataFrame(columns).to_csv(directory / "train.csv", index=False)
    table = read_table(directory / "train.csv", missing=["-999", "no data"], max_year=2020)
    model = table_regressor(random_state=0, epochs=2, ensemble_size=1)
    return save_model(model.fit(table.drop(columns="target"), table["target"]), parent=directory)


def test_training_read_options_apply(run_predict, dated_model_directory):
    times = "1950-01-01 09:00+09:00,1950-01-01 09:00"
    rows = [f"{size},1 Jan 25,{times}\n" for size in ("-999", "no data", "", "5")]
    content = "size,born,zoned,naive\n" + "".join(rows)
    output = run_predict(content, "--id", "born", model=dated_model_directory)
    assert pd.to_datetime(output["born"]).dt.year.tolist() == [1925] * 4
    assert output["prediction"].duplicated().tolist() == [False, True, True, False]


@pytest.mark.parametrize(
    ("time", "message"),
    [
        ("1950-01-01 09:00", "'zoned' held dates with time zone"),
        ("1950-01-01 09:00+09:00", "'naive' held dates without a time zone"),
    ],
)
def test_local_and_utc_times_are_not_confused(run_predict, dated_model_directory, time, message):
    content = f"size,born,zoned,naive\n1,1 Jan 25,{time},{time}\n"
    with pytest.raises(SystemExit, match=message):
        run_predict(content, model=dated_model_directory)
