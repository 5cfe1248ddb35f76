import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support import ROOT

MODULES = ["sklearn.cluster.tests.test_k_means", "sklearn.cluster.tests.test_mean_shift"]


def test_scikit_learns_own_tests_pass_on_our_classes(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    command = [sys.executable, "-m", "pytest", "-q", "-p", "tests.sklearn_swap", "--pyargs"]
    command += ["-p", "no:cacheprovider", "--tb=short", *MODULES]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    counts = {word: int(n) for n, word in re.findall(r"(\d+) (passed|xfailed)", result.stdout)}
    assert counts["passed"] >= max(100, 9 * counts["xfailed"])


def test_the_docs_name_every_test_that_does_not_pass():
    names = re.findall(r'"(test_\w+)"', Path(__file__).with_name("sklearn_swap.py").read_text())
    page = (ROOT / "docs" / "scikit-learn.md").read_text("utf-8")
    assert [name for name in names if name not in page] == []
