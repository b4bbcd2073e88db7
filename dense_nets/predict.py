"""`dense-nets predict`: score a file with a saved model."""

import argparse
import ast
import os
import re
import shlex
import sys
import warnings
from pathlib import Path
from typing import Any

BATCH_ROW_COUNT = 50_000
# The options of `read_table`, each with the arguments of its flag.
READ_OPTIONS: dict[str, dict[str, Any]] = {
    "sheet": {"metavar": "NAME", "help": "the worksheet of a workbook"},
    "encoding": {"metavar": "NAME", "help": "the text encoding, such as cp1251"},
    "sep": {
        "type": lambda value: value.replace(r"\t", "\t"),
        "metavar": "CHARACTER",
        "help": r"the separator: '\t' is a tab, and ' ' runs of spaces",
    },
    "skip": {"type": int, "metavar": "N", "help": "the number of rows above the table"},
    "header": {"action": argparse.BooleanOptionalAction, "help": "whether there is a header row"},
    "footer": {"type": int, "metavar": "N", "help": "the number of rows below the table"},
    "decimal": {"metavar": "MARK", "help": "the decimal mark: '.' or ','"},
    "dayfirst": {"action": argparse.BooleanOptionalAction, "help": "whether 01/02 is 1 February"},
    "max_year": {"type": int, "metavar": "YEAR", "help": "the latest year that two digits mean"},
    "missing": {
        "action": "append",
        "default": [],
        "metavar": "VALUE",
        "help": "a value that means missing (repeatable)",
    },
    "text": {
        "action": "append",
        "default": [],
        "metavar": "COLUMN",
        "help": "a column to pass to the model unparsed (repeatable)",
    },
}
_ADVICE = re.compile(
    rf"(?<=[ (])({'|'.join(READ_OPTIONS)})=(\[.*?\](?= if it| to keep)|'[^']*'|True|False|\d+|)"
)


def add_predict_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a directory that save_model wrote")
    parser.add_argument("input", metavar="INPUT", help="a delimited text file or an xlsx workbook")
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="a new CSV file")
    parser.add_argument(
        "--id",
        action="append",
        default=[],
        metavar="COLUMN",
        help="a column to copy into the output (repeatable)",
    )
    group = parser.add_argument_group("options for an ambiguous INPUT")
    group.add_argument(
        "--strip-percent", action="store_true", help="read 12%% as 12, as read_table does"
    )
    for name, arguments in READ_OPTIONS.items():
        group.add_argument(f"--{name.replace('_', '-')}", **arguments)
    parser.set_defaults(run=run_predict)


def run_predict(options: argparse.Namespace) -> None:
    """Write the predictions, or exit with one message and status 1."""
    model_directory, input_path, output_path = (
        Path(path).expanduser() for path in (options.model, options.input, options.output)
    )
    try:
        _check_paths(model_directory, input_path, output_path)
        row_count = _write_predictions(model_directory, input_path, output_path, options)
    except (OSError, ValueError) as error:
        sys.exit(f"Error: {_translate_advice(str(error))}")
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)
    print(f"Wrote {row_count:,} prediction{'s' * (row_count != 1)} to {output_path}.")


def _check_paths(model_directory: Path, input_path: Path, output_path: Path) -> None:
    """Raise the errors that need not wait for TensorFlow's import."""
    if not (model_directory / "model.json").is_file():
        raise FileNotFoundError(f"{model_directory} is not a saved model: it has no model.json.")
    if not input_path.exists() or input_path.is_dir():
        raise FileNotFoundError(f"The input {input_path} does not exist, or is a directory.")
    if os.path.lexists(output_path):
        raise FileExistsError(f"{output_path} already exists. Pass another --output, or delete it.")
    if not (output_path.parent.is_dir() and os.access(output_path.parent, os.W_OK)):
        raise OSError(f"The output directory {output_path.parent} does not exist, or is read-only.")
    if output_path.suffix.lower() in (".xlsx", ".xls", ".parquet", ".json"):
        raise ValueError(f"The output is CSV, so it cannot be named {output_path.name}.")


def _write_predictions(
    model_directory: Path, input_path: Path, output_path: Path, options: argparse.Namespace
) -> int:
    from tqdm import tqdm

    shown_warnings = set()

    def show_warning(message: Warning | str, *location: Any) -> None:
        if "without its '%'" in str(message) and not options.strip_percent:
            raise ValueError(
                f"{str(message).partition(' is read')[0]} has percentages. The model may "
                "expect 12% as 12 or as 0.12. Pass --strip-percent for 12, or convert the column."
            )
        # Each batch reports its own unseen categories, so the key omits their count and example.
        key = re.sub(r" has \d+ value.*", "", str(message), flags=re.DOTALL)
        if key not in shown_warnings:
            shown_warnings.add(key)
            tqdm.write(f"Warning: {_translate_advice(str(message))}", file=sys.stderr)

    # disable=None shows the bar only on a terminal.
    with tqdm(desc="Loading the model", bar_format="{desc}", disable=None, leave=False) as progress:
        from helpers import load_model, read_table, write_csv

        import pandas as pd

        with warnings.catch_warnings(action="always", category=UserWarning):
            warnings.showwarning = show_warning  # type: ignore[assignment]
            model = load_model(model_directory)
            progress.set_description_str("Reading")
            features, ids = list(model.feature_names_in_), list(dict.fromkeys(options.id))
            read_options = {name: getattr(options, name) for name in READ_OPTIONS}
            stored, text_ids = model.read_options, [name for name in ids if name not in features]
            read_options["text"] = [*options.text, *stored["text"], *text_ids]
            read_options["missing"] = [*options.missing, *stored["missing"]]
            read_options["max_year"] = options.max_year or stored["max_year"]
            table = read_table(input_path, columns=[*features, *ids], **read_options)

            progress.bar_format, progress.unit, progress.unit_scale = None, " rows", True
            progress.set_description_str("Predicting", refresh=False)
            progress.reset(total=len(table))
            batches = []
            for start in range(0, len(table), BATCH_ROW_COUNT):
                rows = table.iloc[start : start + BATCH_ROW_COUNT]
                predictions = model.predict_table(rows)
                if duplicates := [name for name in ids if name in predictions]:
                    raise ValueError(f"--id names {duplicates}, which the output already has.")
                batches.append(pd.concat([rows[ids], predictions], axis=1))
                progress.update(len(rows))
            progress.set_description_str("Writing")
            write_csv(pd.concat(batches), output_path)
    return len(table)


def _translate_advice(message: str) -> str:
    """Rewrite the keyword arguments that a message of `read_table` advises as flags."""

    def format_flag(match: re.Match[str]) -> str:
        name = match[1].replace("_", "-")
        try:
            value = ast.literal_eval(match[2])
        except SyntaxError, ValueError:  # An option with no value, such as "sep=".
            return f"--{name}{match[2]}"
        if isinstance(value, bool):
            return f"--{name}" if value else f"--no-{name}"
        values = value if isinstance(value, list) else [value]
        return " ".join(f"--{name}={shlex.quote(str(each))}" for each in values)

    return _ADVICE.sub(format_flag, message)
