"""The optional parts cost nothing until they are used, and say how to install themselves."""

import subprocess
import sys
from pathlib import Path

import pytest

PACKAGES = ["sklearn", "scipy", "onnx", "mpi4py"]


def python(code):
    root = Path(__file__).parents[2]
    return subprocess.run([sys.executable, "-c", code], cwd=root, capture_output=True, text=True)


def test_extras_load_on_use():
    loaded = f"print([name for name in {PACKAGES} if name in sys.modules])"
    result = python(f"import sys, nn; {loaded}; print(nn.estimators.MLPClassifier())")
    assert result.stdout.split() == ["[]", "MLPClassifier()"], result.stderr


@pytest.mark.parametrize(
    ("extra", "use"),
    [
        ("sklearn", "nn.estimators"),
        ("onnx", "nn.to_onnx(nn.Dense(1, 1))"),
        ("mpi", "nn.Trainer(nn.Dense(1, 1), communicator=object())"),
    ],
)
def test_a_missing_extra_gives_the_install_command(extra, use):
    result = python(f"import sys; sys.modules.update(dict.fromkeys({PACKAGES})); import nn; {use}")
    assert result.stderr.strip().endswith(f'pip install ".[{extra}]"')
