"""Every Python block of the README and docs/, run in order in one namespace for each page.

A block may use the names and files that its page's fixture prepares.
"""

import re
from pathlib import Path

import helpers
from tools.lessons import ROOT

import joblib
import pandas as pd
import pytest
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

# test_old_keras.py and test_grading.py run these.
TESTED_ELSEWHERE = {"old-keras.md", "grading.md"}
FIXTURE_BY_PAGE = {
    "helpers.md": "array_namespace",
    "reading-files.md": "file_namespace",
    "saved-models.md": "pipeline_namespace",
}


def find_python_blocks(path):
    text = path.read_text(encoding="utf-8")
    return list(re.finditer(r"^```python\n(.*?)^```$", text, re.DOTALL | re.MULTILINE))


PAGES = [
    path
    for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
    if path.name not in TESTED_ELSEWHERE and find_python_blocks(path)
]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def array_namespace():
    import distributed  # Here, because only this page needs it and the import is slow.

    X, y = make_classification(120, 8, random_state=0)
    addresses = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, processes=False, **addresses) as cluster:
        yield {name: getattr(helpers, name) for name in helpers.__all__} | {
            "X": X[:80],
            "y": y[:80],
            "X_val": X[80:],
            "y_val": y[80:],
            "X_new": X[80:],
            "linear": LogisticRegression(),
            "models": {"linear": LogisticRegression()},
            "address": cluster.scheduler_address,
            "distributed": distributed,
            "joblib": joblib,
            "make_pipeline": make_pipeline,
            "StandardScaler": StandardScaler,
        }


@pytest.fixture
def file_namespace():
    Path("sales.csv").write_text("date,amount\n2024-03-01,1.5\n2024-03-02,2.5\n")
    Path("umsatz.csv").write_text("Datum;Betrag\n01.03.2024;1,5\n02.03.2024;2,5\n")
    pd.DataFrame({"region": ["north", "south"], "amount": [1.5, 2.5]}).to_excel(
        "sales.xlsx", index=False
    )
    return {}


@pytest.fixture
def pipeline_namespace():
    # The same fit as in recipe.md, so that the two pages share a compiled loop.
    X = helpers.load("penguins")
    y = X.pop("species")
    X[::5].to_csv("new.csv", index=False)
    pipeline = helpers.table_classifier().fit(X, y)
    return {"pipeline": pipeline, "X_train": X, "X_test": X[::5], "y_test": y[::5]}


def test_fixtures_belong_to_pages_with_examples():
    assert set(FIXTURE_BY_PAGE) <= {path.name for path in PAGES}


@pytest.mark.slow
@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_examples_run(path, request):
    fixture_name = FIXTURE_BY_PAGE.get(path.name)
    namespace = request.getfixturevalue(fixture_name) if fixture_name else {}
    for block in find_python_blocks(path):
        # Padding makes a traceback's line numbers those of the page.
        padding = "\n" * block.string.count("\n", 0, block.start(1))
        exec(compile(padding + block[1], path, "exec"), namespace)
