"""Score the default pipeline beside its peers, and print the tables of docs/recipe.md.

Results are cached in build/quality until a library, a dataset or the source of helpers changes.
"""

import argparse

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.metrics import roc_auc_score

from .datasets import HELD_OUT_DATASETS, TUNING_DATASETS, Dataset, Metric
from .processes import PEER_ENVIRONMENT, run_in_new_process
from .quality_models import COURSE, PEER_PACKAGES, Fold, cross_validate_all

_DATASET_GROUPS = {"tuning": TUNING_DATASETS, "held-out": HELD_OUT_DATASETS}
_MAIN_PEER = "CatBoost"
_MAX_REALMLP_ROWS = 2500
_BOOTSTRAP_COUNT = 200
_ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS"], "1"
)

type Results = dict[str, dict[str, list[Fold]]]  # by model, then by dataset


def compute_error(folds: list[Fold], metric: Metric, seed: int | None = None) -> float:
    """Return the mean error of the folds. A seed resamples their rows, alike for every model."""
    rng, errors = np.random.default_rng(seed), []
    for targets, predictions, _ in folds:
        if seed is not None:
            indices = rng.integers(len(targets), size=len(targets))
            targets, predictions = targets[indices], predictions[indices]
        match metric:
            case "RMSE":
                errors.append(np.sqrt(np.mean((targets - predictions) ** 2)))
            case "log loss":
                probabilities = predictions[np.arange(len(targets)), targets]
                errors.append(-np.log(probabilities.clip(1e-15)).mean())
            case "1 - AUC":
                errors.append(1 - roc_auc_score(targets, predictions[:, 1]))
    return float(np.mean(errors))


def sum_cpu_seconds(folds: list[Fold]) -> float:
    """Return the CPU seconds to fit and predict all the folds."""
    return sum(fold.cpu_seconds for fold in folds)


def run_models(arrays: dict[str, tuple[pd.DataFrame, pd.Series]], peers: list[str]) -> Results:
    """Cross-validate the course's pipeline and each peer, with one compute thread."""
    results = {}
    for model in [*peers, COURSE]:
        limit = _MAX_REALMLP_ROWS if model == "RealMLP" else np.inf
        selected = {name: (X, y) for name, (X, y) in arrays.items() if len(y) <= limit}
        environment = _ONE_THREAD | ({} if model == COURSE else PEER_ENVIRONMENT)
        results[model] = run_in_new_process(environment, cross_validate_all, model, selected)
    return results


def describe_dataset(results: Results, name: str, metric: Metric) -> dict[str, str]:
    """Return the course's error, its ratio to each peer's, and the CPU times."""

    def compute_ratio(peer: str, seed: int | None = None) -> float:
        errors = [compute_error(results[model][name], metric, seed) for model in (COURSE, peer)]
        return errors[0] / errors[1]

    row = {"Metric": metric, "Error": f"{compute_error(results[COURSE][name], metric):.5g}"}
    for peer in [model for model in results if model != COURSE]:
        row[f"÷ {peer}"] = f"{compute_ratio(peer):.3f}" if name in results[peer] else "–"
    ratios = [compute_ratio(_MAIN_PEER, seed) for seed in range(_BOOTSTRAP_COUNT)]
    row[f"÷ {_MAIN_PEER}"] += " ({:.2f} to {:.2f})".format(*np.quantile(ratios, [0.025, 0.975]))
    for model, column in ((COURSE, "CPU s"), (_MAIN_PEER, f"{_MAIN_PEER}'s")):
        row[column] = f"{sum_cpu_seconds(results[model][name]):.0f}"
    return row


def describe_peer(results: Results, peer: str, datasets: dict[str, Dataset]) -> dict[str, str]:
    """Return the geometric mean of the error ratios, with a t interval over the datasets."""
    errors, seconds = (
        pd.DataFrame(
            {name: measure(results[model][name], name) for name in results[peer]}
            for model in (COURSE, peer)
        )
        for measure in (
            lambda folds, name: compute_error(folds, datasets[name].metric),
            lambda folds, _: sum_cpu_seconds(folds),
        )
    )
    ratios = errors.iloc[0] / errors.iloc[1]
    interval = np.exp(stats.ttest_1samp(np.log(ratios), 0).confidence_interval())
    return {
        "Peer": peer,
        "Error ratio": f"{stats.gmean(ratios):.3f}",
        "95% CI": "{:.3f} to {:.3f}".format(*interval),
        "Ahead on": f"{(ratios < 1).sum()} of {len(ratios)}",
        "Worst": f"{ratios.max():.3f} ({ratios.idxmax()})",
        "CPU time ratio": f"{seconds.iloc[0].sum() / seconds.iloc[1].sum():.2f}",
    }


def print_table(title: str, rows: list[dict[str, str]]) -> None:
    """Print a title and a Markdown table."""
    print(f"\n{title}\n")
    for cells in [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)]:
        print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    """Print a table of datasets and a table of peers for each group of datasets."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--groups", nargs="+", choices=_DATASET_GROUPS, default=_DATASET_GROUPS)
    parser.add_argument("--peers", nargs="+", choices=PEER_PACKAGES, default=PEER_PACKAGES)
    options = parser.parse_args()
    peers = list(dict.fromkeys([_MAIN_PEER, *options.peers]))
    for group in options.groups:
        datasets = _DATASET_GROUPS[group]
        arrays = {name: dataset.load_arrays() for name, dataset in datasets.items()}
        results = run_models(arrays, peers)
        rows = [
            {"Dataset": name, "Shape": "{:,} × {}".format(*X.shape)}
            | describe_dataset(results, name, datasets[name].metric)
            for name, (X, _) in arrays.items()
        ]
        print_table(f"The {group} datasets", rows)
        print_table("Summary", [describe_peer(results, peer, datasets) for peer in peers])


if __name__ == "__main__":
    main()
