"""The trees that wardwatch writes itself, beside Weka's J48 and LMT and R's C50 on the same rows."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support import skip_or_fail
from wardwatch.training.learners.lmt import LogisticModelTree
from wardwatch.training.learners.quinlan import C45, C50

C50_SCRIPT = """
library(C50); train <- read.csv("train.csv"); test <- read.csv("test.csv")
tree <- C5.0(train[-ncol(train)], factor(train$died), control = C5.0Control(earlyStopping = FALSE))
cat(tree$size, as.character(predict(tree, test[-ncol(test)])))
"""


def problem(seed, size, kind="mixed"):
    """Training rows and outcomes, then test rows and outcomes."""
    random = np.random.default_rng(seed)
    rows = random.normal(size=(size + 500, 5)).round(2)
    if kind == "binary":
        rows = (rows > 0.3) * 2.0
    log_odds = 1.5 * rows[:, 0] - rows[:, 1] * (rows[:, 2] > 0) + 2 * (abs(rows[:, 3]) > 1) - 1.5
    if kind == "crossed":
        log_odds = np.where(rows[:, 0] > 0, 1 + 3 * rows[:, 1], -1.5 - 3 * rows[:, 1])
    died = random.random(len(rows)) < 1 / (1 + np.exp(-log_odds))
    return rows[:size], died[:size], rows[size:], died[size:]


def fitted(learner, rows, died):
    learner.fit(rows, died, np.ones(len(rows)))
    return learner


def write(folder, suffix, head, *parts):
    for name, rows, died in zip(("train", "test"), parts[::2], parts[1::2], strict=True):
        np.savetxt(folder / f"{name}.{suffix}", np.column_stack([rows, died]), "%g", ",", header=head, comments="")


def weka(classifier, folder, *parts):
    """Its number of leaves, and its risk for each test row."""
    jar = os.environ.get("WARDWATCH_WEKA_JAR", "")
    if not (Path(jar).is_file() and shutil.which("java")):
        skip_or_fail("set WARDWATCH_WEKA_JAR to Weka's jar, and install Java")
    write(
        folder,
        "arff",
        "@relation r\n" + "".join(f"@attribute {c} numeric\n" for c in "abcde") + "@attribute y {0,1}\n@data",
        *parts,
    )
    command = ["java", "-cp", jar, f"weka.classifiers.trees.{classifier}", "-t", "train.arff", "-T", "test.arff"]
    tree, listed = (
        subprocess.check_output(command + more, cwd=folder, text=True) for more in ([], ["-p", "0", "-distribution"])
    )
    risks = [float(line.split(",")[-1].strip("* ")) for line in listed.splitlines() if "," in line]
    return int(tree.split("Number of Leaves")[1].split(":")[1].split()[0]), np.array(risks)


CASES = [
    (0, 200, "mixed"),
    (1, 800, "mixed"),
    (2, 1500, "mixed"),
    (3, 3000, "mixed"),
    (4, 1000, "binary"),
    (5, 900, "crossed"),
]


@pytest.mark.parametrize("case", CASES)
def test_c45_is_j48(case, tmp_path):
    rows, died, unseen, _ = parts = problem(*case)
    leaves, theirs = weka("J48", tmp_path, *parts)
    tree = fitted(C45(), rows, died)
    assert len(tree.root.leaves()) == leaves
    assert list(tree.predict(unseen) > 0.5) == list(theirs > 0.5)


@pytest.mark.parametrize("case", CASES)
def test_c50_is_rs(case, tmp_path):
    rscript = os.environ.get("WARDWATCH_RSCRIPT", "")
    if not Path(rscript).is_file():
        skip_or_fail("set WARDWATCH_RSCRIPT to an Rscript that has the package C50")
    rows, died, unseen, _ = parts = problem(*case)
    write(tmp_path, "csv", "a,b,c,d,e,died", *parts)
    leaves, *theirs = map(
        int, subprocess.check_output([rscript, "-e", C50_SCRIPT.strip().replace("\n", ";")], cwd=tmp_path).split()
    )
    tree = fitted(C50(), rows, died)
    assert len(tree.root.leaves()) == leaves
    assert np.mean((tree.predict(unseen) > 0.5) == theirs) > 0.995


@pytest.mark.parametrize("case", [(0, 200, "mixed"), (1, 800, "mixed"), (4, 1000, "binary"), (5, 900, "crossed")])
def test_lmt_predicts_like_wekas(case, tmp_path):
    """Both choose their size by cross-validation, on different folds, so they cannot be identical."""
    rows, died, unseen, outcome = parts = problem(*case)
    _, theirs = weka("LMT", tmp_path, *parts)
    ours = fitted(LogisticModelTree(0), rows, died).predict(unseen)
    assert np.corrcoef(ours, theirs)[0, 1] > 0.9
    assert np.mean((ours - outcome) ** 2) == pytest.approx(np.mean((theirs - outcome) ** 2), abs=0.015)
