"""Measure read_table, write_csv and `dense-nets predict`. Run `python -m benchmarks.tables`."""

import csv
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import helpers
from helpers.data import DATA

import numpy as np
import pandas as pd

READ_ROW_COUNT = 200_000
WRITE_ROW_COUNT = 100_000
PREDICT_ROW_COUNT = 1_000_000
REPEAT_COUNT = 5
# A child inherits its parent's peak RSS, so the command is started from a small process.
MEASURE_USAGE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


def measure_cpu_seconds(*functions: Callable[[], object]) -> list[float]:
    """Return each function's lowest CPU time. Calls alternate, so that load affects all alike."""
    durations = np.empty((REPEAT_COUNT, len(functions)))
    for repeat, index in np.ndindex(durations.shape):
        start = time.process_time()
        functions[index]()
        durations[repeat, index] = time.process_time() - start
    return durations.min(axis=0).tolist()


def make_numeric_table(row_count: int, column_count: int = 20) -> pd.DataFrame:
    values = np.random.default_rng(0).normal(0, 100, (row_count, column_count))
    return pd.DataFrame(values.round(3)).add_prefix("x")


def make_mixed_table(row_count: int) -> pd.DataFrame:
    """Return 8 float, 5 integer and 5 categorical columns, an identifier and a timestamp."""
    generator = np.random.default_rng(1)
    table = make_numeric_table(row_count, 8)
    for index in range(5):
        table[f"count{index}"] = generator.integers(0, 10 ** (index + 1), row_count)
        table[f"region{index}"] = generator.choice(["north", "south", "east", "west"], row_count)
    table["id"] = [f"C{number:07d}" for number in range(row_count)]
    table["time"] = pd.to_datetime(generator.integers(1.6e9, 1.7e9, row_count), unit="s")
    return table


def create_input_files(directory: Path) -> Iterator[tuple[str, Path, dict[str, Any]]]:
    """Yield each file's description, its path, and the options that pandas.read_csv needs."""
    yield "penguins", DATA / "penguins.csv", {}
    yield "bank, gzipped", DATA / "bank-additional-full.csv.gz", {"sep": ";"}
    mixed = make_mixed_table(READ_ROW_COUNT)
    european = {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y %H:%M"}
    with_commas = mixed.assign(id=mixed["id"] + ", Ltd")
    for description, table, options in [
        ("floats", make_numeric_table(READ_ROW_COUNT), {}),
        ("mixed: numbers, text and timestamps", mixed, {}),
        ("mixed, with decimal commas and day-first dates", mixed, european),
        ("mixed, with commas in quoted text", with_commas, {}),
    ]:
        table.to_csv(directory / "input.csv", index=False, **options)
        date_columns = list(table.select_dtypes("datetime"))
        yield description, directory / "input.csv", {**options, "parse_dates": date_columns}
    lines = mixed.to_csv(index=False).splitlines(keepends=True)
    lines.insert(len(lines) // 2, "\n")
    (directory / "input.csv").write_text("".join(lines), encoding="utf-8", newline="")
    yield "mixed, with an empty row", directory / "input.csv", {"parse_dates": ["time"]}
    grouped = mixed.assign(x0=(mixed["x0"] * 100).map("{:,.2f}".format))
    grouped.to_csv(directory / "input.csv", index=False)
    options = {"thousands": ",", "parse_dates": ["time"]}
    yield "mixed, with thousands separators in one column", directory / "input.csv", options
    mixed.to_csv(directory / "input.csv", index=False, encoding="utf-8-sig", lineterminator="\r\n")
    options = {"parse_dates": ["time"]}
    yield "mixed, with a byte-order mark and CRLF", directory / "input.csv", options
    pixels = np.random.default_rng(2).integers(-1024, 256, (10_000, 784)).clip(0)
    pd.DataFrame(pixels).add_prefix("x").to_csv(directory / "input.csv", index=False)
    yield "wide: integers, 80% of them 0", directory / "input.csv", {}


def benchmark_reading(directory: Path) -> None:
    print("| File | Shape | MB | `read_table`, CPU s | `pandas.read_csv`, CPU s | Ratio |")
    print("|---|--:|--:|--:|--:|--:|")
    for description, path, options in create_input_files(directory):
        table = helpers.read_table(path)
        pd.testing.assert_series_equal(table.dtypes, pd.read_csv(path, **options).dtypes)
        seconds, baseline = measure_cpu_seconds(
            partial(helpers.read_table, path), partial(pd.read_csv, path, **options)
        )
        print(
            f"| {description} | {len(table):,} × {table.shape[1]} | {path.stat().st_size / 1e6:.2f}"
            f" | {seconds:.3f} | {baseline:.3f} | {seconds / baseline:.1f} |"
        )


def benchmark_writing(directory: Path) -> None:
    table, path = make_mixed_table(WRITE_ROW_COUNT), directory / "output.csv"

    def measure_writer(write: Callable[[pd.DataFrame, Path], object]) -> float:
        return measure_cpu_seconds(lambda: (write(table, path), path.unlink()))[0]

    to_csv = partial(pd.DataFrame.to_csv, index=False, quoting=csv.QUOTE_NONNUMERIC)
    print("\n| Table | `write_csv`, CPU s | `DataFrame.to_csv`, CPU s |\n|---|--:|--:|")
    print(
        f"| mixed, {len(table):,} × {table.shape[1]} | {measure_writer(helpers.write_csv):.2f} "
        f"| {measure_writer(to_csv):.2f} |"
    )


def benchmark_prediction(directory: Path) -> None:
    table = make_mixed_table(PREDICT_ROW_COUNT)
    input_path, output_path = directory / "rows.csv", directory / "predictions.csv"
    table.to_csv(input_path, index=False)
    X_train = table.head(2000).copy()
    del table
    model = helpers.table_classifier(random_state=0).fit(X_train, X_train["x0"] > X_train["x1"])
    model_directory = helpers.save_model(model, X_train, "benchmark", directory)
    command = [sys.executable, "-m", "dense_nets", "predict", model_directory, input_path]
    command += ["--output", output_path, "--id", "id"]
    start = time.perf_counter()
    usage = subprocess.check_output([sys.executable, "-c", MEASURE_USAGE, *command], text=True)
    seconds = time.perf_counter() - start
    cpu_seconds, max_rss = map(float, usage.split())
    peak_bytes = max_rss * (1 if sys.platform == "darwin" else 1024)
    np.testing.assert_equal(len(pd.read_csv(output_path)), PREDICT_ROW_COUNT)
    print("\n| `dense-nets predict` | MB | Wall s | CPU s | Peak RSS, GB |\n|---|--:|--:|--:|--:|")
    print(
        f"| mixed, {PREDICT_ROW_COUNT:,} × {X_train.shape[1]} "
        f"| {input_path.stat().st_size / 1e6:.0f} | {seconds:.1f} "
        f"| {cpu_seconds:.1f} | {peak_bytes / 1e9:.2f} |"
    )


if __name__ == "__main__":
    with TemporaryDirectory() as temporary_directory:
        for benchmark in (benchmark_reading, benchmark_writing, benchmark_prediction):
            benchmark(Path(temporary_directory))
