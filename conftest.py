"""Markers and fixtures for everything that pytest collects: tests, doctests and notebooks."""

import gc

import matplotlib.pyplot as plt
import pytest

plt.switch_backend("agg")

MARKERS_BY_PATH = {
    "tests/unit": ["unit"],
    "tests/course": ["course"],
    "tests/cli": ["cli"],
    "tests/e2e": ["e2e", "teaching"],
    "notebooks": ["notebook"],
    "notebooks/solutions": ["teaching"],
    "notebooks/playgrounds.ipynb": ["teaching"],
}
COURSE_NOTEBOOKS = ["notebooks/[0-9]*.ipynb", "notebooks/playgrounds.ipynb", "solutions/*.ipynb"]
# These start first, in this order, so that the short modules even out the xdist workers at the end.
SLOWEST_PATHS = [
    "tests/course/test_lesson_settings.py",
    "notebooks/21_*",
    "notebooks/19_*",
    "tests/e2e/*",
    "tests/course/test_own_data.py",
    "tests/course/test_exercises.py",
    "tests/unit/tabular/test_ensemble.py",
    "tests/unit/engine/*",
    "notebooks/1*",
    "*.ipynb",
]


def pytest_configure(config):
    # A false positive: after gc.freeze, gc.get_referrers cannot find Hypothesis's own reference.
    config.addinivalue_line("filterwarnings", "ignore:It looks like `register_random`")


def pytest_ignore_collect(collection_path, config):
    """Skip the unanswered exercises, and the notebooks and scripts that a learner has added."""
    if collection_path.is_file() and collection_path.is_relative_to(config.rootpath / "notebooks"):
        return not any(map(collection_path.match, COURSE_NOTEBOOKS)) or None
    return None


def pytest_itemcollected(item):
    for path, markers in MARKERS_BY_PATH.items():
        if item.path.is_relative_to(item.config.rootpath / path):
            for marker in markers:
                item.add_marker(marker)
    if isinstance(item, pytest.DoctestItem):
        item.add_marker("doctest")
    if "browser" in getattr(item, "fixturenames", ()):
        item.add_marker("browser")


def pytest_collection_modifyitems(items):
    def get_rank(item):
        ranks = (rank for rank, pattern in enumerate(SLOWEST_PATHS) if item.path.match(pattern))
        return next(ranks, len(SLOWEST_PATHS))

    items.sort(key=get_rank)


def pytest_collection_finish():
    """Exempt the imported modules from garbage collection, which tracing triggers often."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(autouse=True)
def isolate_doctest(request):
    """Run a doctest in a temporary directory, and restore Matplotlib's settings after it."""
    if not isinstance(request.node, pytest.DoctestItem):
        yield
        return
    request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
    with plt.rc_context():
        yield
