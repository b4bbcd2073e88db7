"""Time `train` and `compare` beside their peers, and print the tables of docs/performance.md."""

from statistics import median
from typing import Any

from helpers import prepare_bank, split

import numpy as np
import pandas as pd
from sklearn.preprocessing import scale

from . import implementations, studies, timers
from .implementations import Job
from .processes import PEER_ENVIRONMENT, run_in_new_process

_PAIR_COUNT = 3
COURSE, STOCK_FIT, SKLEARN, LOWER_BOUND = "course", "stock fit", "scikit-learn", "JAX scan (bound)"
# The implementation, its environment, and its joblib backend (None: too slow, so extrapolated).
IMPLEMENTATIONS: dict[str, tuple[timers.Implementation, dict[str, str], str | None]] = {
    COURSE: (implementations.prepare_course, {}, None),
    STOCK_FIT: (implementations.prepare_keras_fit, {}, None),
    "Keras on JAX": (
        implementations.prepare_keras_fit,
        PEER_ENVIRONMENT | {"KERAS_BACKEND": "jax"},
        "loky",
    ),
    SKLEARN: (implementations.prepare_sklearn, {}, "loky"),
    "PyTorch": (implementations.prepare_torch, PEER_ENVIRONMENT, "loky"),
    LOWER_BOUND: (implementations.prepare_jax_scan, PEER_ENVIRONMENT, "threading"),
}
PEERS = [name for name in IMPLEMENTATIONS if name not in (COURSE, LOWER_BOUND)]


def build_workloads() -> dict[str, Job]:
    def build_job(X: Any, y: Any, hidden: tuple[int, ...], batch_size: int | None = None) -> Job:
        X, y = scale(np.asarray(X, float)).astype("float32"), np.asarray(y, "float32")
        return Job((X, y), (X[: len(X) // 5], y[: len(X) // 5]), hidden, batch_size or len(X))

    iris_df, wine_df = split("iris")[0], pd.concat(split("wine")[:2])[:1024]
    iris = iris_df.iloc[:, :4], iris_df.species == "setosa"
    pima, bank = studies.load_pima(), prepare_bank()[0]
    jobs = [
        build_job(*iris, ()),
        build_job(*iris, (), 1),
        build_job(*pima, (5,)),
        build_job(*pima, (1000,)),
        build_job(*bank, (32, 16)),
        build_job(*bank, (32, 16), 32),
        build_job(wine_df.iloc[:, :11], wine_df.quality > 5, (512, 512, 512), 256),
    ]
    return {
        f"{len(job.training[0]):,} rows, {'-'.join(map(str, job.sizes))}, "
        f"{'full' if job.steps == 1 else job.batch_size}": job
        for job in jobs
    }


def measure_peer(name: str, jobs: list[Job]) -> float:
    """Return the seconds that a peer takes for a study's fits, or NaN if it cannot run them."""
    prepare, environment, backend = IMPLEMENTATIONS[name]
    if jobs[0].batch_norm and name in (SKLEARN, LOWER_BOUND):
        return np.nan
    if backend is None:
        return run_in_new_process(environment, timers.estimate_study, prepare, jobs)
    return run_in_new_process(environment, timers.measure_study, prepare, jobs, backend)


def print_table(title: str, times: pd.DataFrame) -> None:
    ratios = times[PEERS].min(axis=1) / times[COURSE]
    table = times.assign(
        **{"× stock fit": times[STOCK_FIT] / times[COURSE], "× fastest peer": ratios}
    )
    print(f"\n| {title} | {' | '.join(table)} |\n|---|{'--:|' * table.shape[1]}")
    for name, row in table.iterrows():
        cells = (f"{value:,.0f}" if value >= 100 else f"{value:.3g}" for value in row)
        print(f"| {name} | {' | '.join(cells).replace('nan', '–')} |")
    print(f"\nAgainst the fastest peer: {describe_ratios(ratios)}", flush=True)


def describe_ratios(ratios: Any) -> str:
    return f"median {median(ratios):.3g}×, range {min(ratios):.3g}× to {max(ratios):.3g}×"


def main() -> None:
    jobs = build_workloads()
    epoch_seconds = {
        name: run_in_new_process(environment, timers.measure_epochs, prepare, list(jobs.values()))
        for name, (prepare, environment, _) in IMPLEMENTATIONS.items()
    }
    print_table("Milliseconds an epoch", 1000 * pd.DataFrame(epoch_seconds, index=list(jobs)))

    study_seconds = {}
    for title, run_study in studies.STUDIES.items():
        seconds, fits = run_in_new_process({}, run_study)
        row = {COURSE: seconds} | {name: measure_peer(name, fits) for name in [*PEERS, LOWER_BOUND]}
        # Alternate the course and the fastest peer, so that both see the same machine load.
        fastest = pd.Series(row)[PEERS].idxmin()
        pairs = [(row[COURSE], row[fastest])] + [
            (run_in_new_process({}, run_study)[0], measure_peer(fastest, fits))
            for _ in range(_PAIR_COUNT - 1)
        ]
        row[COURSE], row[fastest] = np.median(pairs, axis=0)
        ratios = describe_ratios([peer / course for course, peer in pairs])
        print(f"\n{title}, {len(pairs)} pairs against {fastest}: {ratios}", flush=True)
        study_seconds[f"{title}: {len(fits)} fits, {sum(fit.epochs for fit in fits):,} epochs"] = (
            row
        )
    print_table("Seconds a study", pd.DataFrame(study_seconds).T)


if __name__ == "__main__":
    main()
