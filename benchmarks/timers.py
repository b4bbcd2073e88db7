"""Time one implementation."""

import time
from collections.abc import Callable
from dataclasses import replace
from statistics import median
from typing import Any

from joblib import Parallel, delayed

from .implementations import Job, Runner

type Implementation = Callable[[Job], Runner]

_TRIAL_SECONDS = 0.7


def measure_seconds(action: Callable[..., Any], *arguments: Any) -> float:
    start_time = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start_time


def measure_epochs(prepare: Implementation, jobs: list[Job]) -> list[float]:
    """Return the seconds for one epoch of each job: the median of three calls after a warm-up."""
    results = []
    for job in jobs:
        run, epochs = prepare(job), 1
        while True:
            run(epochs)  # Any compilation happens here, untimed.
            seconds = measure_seconds(run, epochs)
            if seconds > _TRIAL_SECONDS / 2:
                break
            epochs = int(epochs * min(20, _TRIAL_SECONDS / seconds))
        trials = [seconds, measure_seconds(run, epochs), measure_seconds(run, epochs)]
        results.append(median(trials) / epochs)
    return results


def _run_job(prepare: Implementation, job: Job) -> None:
    prepare(job)(job.epochs)


def measure_study(prepare: Implementation, jobs: list[Job], backend: str) -> float:
    """Time all jobs on two workers, after an untimed warm-up that imports their library."""
    with Parallel(2, backend=backend, batch_size=1) as pool:
        warm_up = replace(jobs[0], hidden=(7,), epochs=20)
        pool(delayed(_run_job)(prepare, warm_up) for _ in range(8))
        return measure_seconds(pool, (delayed(_run_job)(prepare, job) for job in jobs))


def estimate_study(prepare: Implementation, jobs: list[Job]) -> float:
    """Extrapolate a slow study, assuming one compile a configuration and two ideal workers."""
    groups: dict[str, list[Job]] = {}
    for job in jobs:
        groups.setdefault(job.configuration, []).append(job)
    total = 0.0
    for group in groups.values():
        run, epochs = prepare(group[0]), 10 if group[0].steps == 1 else 3
        total += measure_seconds(run, 1)
        total += measure_seconds(run, epochs) / epochs * (sum(job.epochs for job in group) - 1)
    return total / 2
