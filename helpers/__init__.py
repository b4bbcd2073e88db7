"""What keeps the course's notebooks short. Import it before Keras, so TensorFlow starts quietly."""

from ._engine.memory import freeze_imports

with freeze_imports():
    # First, because on Apple silicon `fit` can hang when pandas is imported before TensorFlow.
    from ._engine.environment import SEED

    # isort: split
    from ._engine.interrupts import shorten_interrupt_tracebacks
    from .data import balance, bank_preprocessor, load, prepare_arrays, prepare_bank, split
    from .estimators import DenseClassifier, DenseRegressor
    from .evaluation.comparison import compare
    from .evaluation.intervals import summarise, verdict
    from .evaluation.tuning import tune
    from .feedback import check, claim
    from .models import dense_net
    from .plotting.comparison import plot_comparison
    from .plotting.diagram import create_diagram, draw_arrow, draw_box
    from .plotting.display import show, show_animation
    from .plotting.history import plot_history
    from .plotting.network import plot_network
    from .plotting.regions import plot_regions
    from .plotting.style import COLORS, MARKERS, TRAINING, VALIDATION, legend_beside, use_style
    from .tabular.baselines import TunedClassifier, TunedRegressor, make_baselines, save_baseline
    from .tabular.columns import (
        choose_task,
        convert_target,
        describe_columns,
        require_columns,
        solo_scores,
    )
    from .tabular.metrics import bootstrap_scores, choose_metric, predict_table, report_classes
    from .tabular.persistence import load_model, save_model
    from .tabular.pipelines import table_classifier, table_regressor
    from .tabular.reading import read_table
    from .tabular.splitting import drop_unseen_classes, make_folds
    from .tabular.writing import write_csv
    from .training import Diverged, train

shorten_interrupt_tracebacks()

__all__ = [
    "COLORS",
    "MARKERS",
    "SEED",
    "TRAINING",
    "VALIDATION",
    "DenseClassifier",
    "DenseRegressor",
    "Diverged",
    "TunedClassifier",
    "TunedRegressor",
    "balance",
    "bank_preprocessor",
    "bootstrap_scores",
    "check",
    "choose_metric",
    "choose_task",
    "claim",
    "compare",
    "convert_target",
    "create_diagram",
    "dense_net",
    "describe_columns",
    "draw_arrow",
    "draw_box",
    "drop_unseen_classes",
    "legend_beside",
    "load",
    "load_model",
    "make_baselines",
    "make_folds",
    "plot_comparison",
    "plot_history",
    "plot_network",
    "plot_regions",
    "predict_table",
    "prepare_arrays",
    "prepare_bank",
    "read_table",
    "report_classes",
    "require_columns",
    "save_baseline",
    "save_model",
    "show",
    "show_animation",
    "solo_scores",
    "split",
    "summarise",
    "table_classifier",
    "table_regressor",
    "train",
    "tune",
    "use_style",
    "verdict",
    "write_csv",
]
