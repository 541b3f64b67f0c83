import json
import shutil

import pytest

from support import ROOT, VALUES, equation_9, manifest
from wardwatch.engine import ModelError, Predictions, Scorer, load, save


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(ROOT / "artifacts" / "lnlca", tmp_path / "model")


def test_a_folder_loads_by_path(folder):
    assert load(folder).score(VALUES).probability == load(str(folder)).score(VALUES).probability == equation_9()


def test_an_unknown_name_lists_the_shipped_models():
    with pytest.raises(ModelError, match=r"shipped model .*lnlca"):
        load("lnlcaa")


@pytest.mark.parametrize("name", ["manifest.json", "weights.json", "card.md"])
@pytest.mark.parametrize("damage", ["missing", "cut short", "linked outside"])
def test_a_damaged_file_is_named(folder, name, damage):
    path = folder / name
    if damage == "cut short":
        path.write_bytes(path.read_bytes()[:-20])
    else:
        outside = path.rename(folder.parent / name)
        if damage == "linked outside":
            path.symlink_to(outside)
    with pytest.raises(ModelError, match=name):
        load(folder)


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"format_version": 3, "novelty": True}, "newer than 2; upgrade"),
        ({"format_version": None}, "no format_version"),
        ({"weights": "../weights.json"}, "weights: String should match"),
        ({"weights": "/weights.json"}, "weights: String should match"),
        ({"checksums": {}}, "checksum"),
        ({"scorer": "os.system"}, "is not one of nomogram, rules, news2, onnx, additive"),
        ({"bandz": []}, "bandz"),
        ({"bands": [{"name": "low"}, {"name": "high", "at_least": 50}]}, "between 0 and 1"),
        ({"bands": [{"name": "high"}, {"name": "low", "at_least": 0.5}]}, "lowest first"),
        ({"bands": [{"name": "low"}, {"name": "high"}]}, "higher threshold"),
        ({"inputs": [{"name": "crp", "unit": "mg/dL"}]}, "must be in 'mg/L'"),
        ({"inputs": [{"name": "cpr", "unit": "mg/L"}]}, "unknown input"),
        ({"inputs": [{"name": "crp", "unit": "mg/L"}]}, "disagree about age"),
    ],
)
def test_a_wrong_manifest_gets_a_clear_error(folder, changes, fault):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    with pytest.raises(ModelError, match=fault):
        load(folder)


def test_a_host_can_load_a_folder_with_its_own_kind_of_scorer(tmp_path):
    class Constant(Scorer):
        def __init__(self, manifest, weights):
            super().__init__(manifest)
            self.risk = float(weights)

        def predict_many(self, rows):
            return Predictions(0 * rows[:, 0] + self.risk)

    save(tmp_path, manifest(["age"], "constant"), b"0.25", "A card")
    assert load(tmp_path, scorers={"constant": Constant}).score({"age": 50}).probability == 0.25
