"""Run lessons in a fresh kernel, to store their outputs or to check their claims on other seeds."""

import argparse
import base64
import os
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from nbclient.output_widget import OutputWidget
from nbformat import NotebookNode
from traitlets.config import Config

ROOT = Path(__file__).parent.parent
NOTEBOOKS = ROOT / "notebooks"
KERNELSPEC = {"display_name": "Python 3", "language": "python", "name": "python3"}
PLAYGROUNDS = NOTEBOOKS / "playgrounds.ipynb"
# README_FIGURE is the output of the cell tagged "readme-figure" in README_FIGURE_LESSON.
README_FIGURE = ROOT / "docs/techniques.png"
README_FIGURE_LESSON = NOTEBOOKS / "21_ablation_study.ipynb"
_WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
_WIDGET_STATE = "application/vnd.jupyter.widget-state+json"
_CELL_TIMEOUT_SECONDS = 900


class _ReadOnlyOutputWidget(OutputWidget):
    """Records outputs, without sending them back to the kernel.

    nbclient can miss a cell's reply, and wait until its timeout, if it sends while it polls:
    https://github.com/jupyter/nbclient/issues/312
    """

    def sync_state(self) -> None:
        pass


def find_lessons(numbers: list[str] | None = None) -> list[Path]:
    """Return the lessons with these numbers, or all of them.

    >>> [path.name for path in find_lessons(["2"])]
    ['02_one_neuron.ipynb']
    """
    paths = {path.name[:2]: path for path in sorted(NOTEBOOKS.glob("[0-9][0-9]_*.ipynb"))}
    requested = [number.zfill(2) for number in numbers or paths]
    if unknown := [number for number in requested if number not in paths]:
        raise SystemExit(f"The lesson number must be one of {' '.join(paths)}; got {unknown[0]}.")
    return [paths[number] for number in requested]


def find_stored_notebooks(names: list[str] | None = None) -> list[Path]:
    """Return the named notebooks among those stored with outputs, or all of them.

    >>> [path.name for path in find_stored_notebooks(["0", "playgrounds"])]
    ['00_setup.ipynb', 'playgrounds.ipynb']
    """
    if not names:
        return [*find_lessons(), PLAYGROUNDS]
    return [PLAYGROUNDS if name == PLAYGROUNDS.stem else find_lessons([name])[0] for name in names]


def find_tagged_cell(notebook: NotebookNode, tag: str) -> NotebookNode:
    """Return the only cell with this tag."""
    (cell,) = (cell for cell in notebook.cells if tag in cell.metadata.get("tags", []))
    return cell


def execute_notebook(
    path: Path, seed: int = 0, settings: str = "", **environment: str
) -> NotebookNode:
    """Return the notebook after one run from top to bottom. The file is not modified.

    `settings` is code to run at the end of the cell tagged "parameters".
    """
    notebook = nbformat.read(path, as_version=4)
    if settings:
        find_tagged_cell(notebook, "parameters").source += f"\n{settings}"
    client = NotebookClient(
        notebook,
        kernel_name="python3",
        timeout=_CELL_TIMEOUT_SECONDS,
        record_timing=False,
        coalesce_streams=True,
        config=Config({"KernelManager": {"transport_encryption": "auto"}}),
        resources={"metadata": {"path": path.parent}},
    )
    client.widget_registry["@jupyter-widgets/output"]["OutputModel"] = _ReadOnlyOutputWidget
    client.execute(env={**os.environ, "COURSE_SEED": str(seed), **environment})
    replace_widgets(notebook)
    for bundle in list_mime_bundles(notebook):
        if "image/png" in bundle:  # The HTML version embeds the same image, and doubles the size.
            bundle.pop("text/html", None)
    return notebook


def replace_widgets(notebook: NotebookNode) -> None:
    """Replace each widget, which needs a live kernel, with the outputs that it was displaying."""
    widgets = notebook.metadata.pop("widgets", {}).get(_WIDGET_STATE, {}).get("state", {})

    def collect_outputs(model_id: str) -> Iterator[NotebookNode]:
        if (model_id := model_id.removeprefix("IPY_MODEL_")) not in widgets:
            raise ValueError(f"Widget {model_id} has no saved state. Run `make refresh`.")
        state = widgets[model_id]["state"]
        yield from map(nbformat.from_dict, state.get("outputs", []))
        for child in state.get("children", []):
            yield from collect_outputs(child)

    for cell in notebook.cells:
        if "outputs" in cell:
            outputs: list[NotebookNode] = []
            for output in cell.outputs:
                view = output.get("data", {}).get(_WIDGET_VIEW)
                outputs += collect_outputs(view["model_id"]) if view else [output]
            cell.outputs = outputs


def list_mime_bundles(notebook: NotebookNode) -> list[NotebookNode]:
    """Return the `data` of each output that has one, in order."""
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", []))
    return [output.data for output in outputs if "data" in output]


def find_failed_claims(notebook: NotebookNode) -> list[str]:
    """Return the text of each claim that the notebook's outputs report as false."""
    texts = (bundle.get("text/plain", "") for bundle in list_mime_bundles(notebook))
    return [text.partition(": ")[2] for text in texts if text.startswith("Not on this run: ")]


def extract_readme_figure(notebook: NotebookNode) -> bytes:
    """Return the figure of the cell tagged "readme-figure", as PNG bytes."""
    return base64.b64decode(
        find_tagged_cell(notebook, "readme-figure").outputs[-1].data["image/png"]
    )


def refresh_outputs(paths: list[Path]) -> bool:
    """Store each notebook's outputs, and return whether every claim holds.

    The notebooks run serially, so that the printed durations are comparable.
    """
    all_hold = True
    for path in paths:
        start_time = time.perf_counter()
        notebook = execute_notebook(path)
        print(f"{path.name}: {time.perf_counter() - start_time:.0f} s", flush=True)
        for cell in notebook.cells:
            if "outputs" in cell:  # A finished progress bar leaves an empty output.
                cell.outputs = [output for output in cell.outputs if output.get("data") != {}]
        language_info = notebook.metadata.language_info
        notebook.metadata = {"kernelspec": KERNELSPEC, "language_info": language_info}
        nbformat.write(notebook, path)
        if path == README_FIGURE_LESSON:
            README_FIGURE.write_bytes(extract_readme_figure(notebook))
        for text in find_failed_claims(notebook):
            all_hold = False
            print(f"  does not hold: {text}")
    return all_hold


def check_seeds(paths: list[Path], seeds: list[int], job_count: int) -> bool:
    """Run each notebook with each seed, print the failures, and return whether there are none."""

    def collect_failures(path: Path, seed: int) -> list[str]:
        try:
            failures = find_failed_claims(execute_notebook(path, seed, TF_NUM_INTRAOP_THREADS="1"))
        except CellExecutionError as error:
            failures = [f"raised {error.ename}: {error.evalue}"]
        status = f"{len(failures)} FAILED" if failures else "all hold"
        print("\n  ".join([f"{path.name}, seed {seed}: {status}", *failures]), flush=True)
        return failures

    with ThreadPoolExecutor(job_count) as pool:
        futures = [pool.submit(collect_failures, *run) for run in product(paths, seeds)]
    return not any(future.result() for future in futures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, suggest_on_error=True)
    parser.add_argument("action", choices=["refresh", "seeds"])
    parser.add_argument("numbers", nargs="*", help="lesson numbers, or playgrounds (default: all)")
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3, 4, 5])
    parser.add_argument("--jobs", type=int, default=2, help="number of concurrent seed runs")
    options = parser.parse_args()
    paths = find_stored_notebooks(options.numbers)
    if options.action == "refresh":
        sys.exit(not refresh_outputs(paths))
    sys.exit(not check_seeds(paths, options.seeds, options.jobs))


if __name__ == "__main__":
    main()
