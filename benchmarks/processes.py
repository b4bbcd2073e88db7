"""Run a function in a new process, where it has its own libraries and environment variables."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

PEER_DIRECTORY = Path(".venv-peers").absolute()
PEER_ENVIRONMENT = {"PYTHONPATH": str(PEER_DIRECTORY)}


def run_in_new_process(
    environment: dict[str, str], task: Callable[..., Any], *arguments: Any
) -> Any:
    """Return `task(*arguments)`, computed with the variables in `environment` added."""
    # Peers run with their own defaults, not with the flags that importing helpers has set.
    inherited = {key: value for key, value in os.environ.items() if key != "XLA_FLAGS"}
    with tempfile.TemporaryDirectory() as directory:
        task_path = Path(directory, "task.pickle")
        task_path.write_bytes(pickle.dumps((task, arguments)))
        command = [sys.executable, "-m", __name__, str(task_path)]
        subprocess.run(command, env=inherited | environment, check=True)
        return pickle.loads(task_path.read_bytes())


if __name__ == "__main__":
    task_path = Path(sys.argv[1])
    task, arguments = pickle.loads(task_path.read_bytes())
    task_path.write_bytes(pickle.dumps(task(*arguments)))
