import json
from dataclasses import replace
from math import log

import numpy as np
import pytest
from cohort_tables import synthetic_table

from support import VALUES, wardwatch
from wardwatch.engine import load, save, shipped_models
from wardwatch.engine.models.conformance import check_model, made_up_patients
from wardwatch.training.data.dataset import TrainingError
from wardwatch.training.data.history import load_history
from wardwatch.training.local.calibration import choose
from wardwatch.training.local.recalibration import recalibrated
from wardwatch.training.local.scores import score_cohort
from wardwatch.training.local.validation import validate


def logit(risk):
    return log(risk / (1 - risk))


def test_the_command_finds_the_true_line_and_can_be_repeated(tmp_path):
    synthetic_table(tmp_path / "ours.csv", 8000, intercept=-1, slope=0.6)
    fits = []
    for source, out in (("lnlca", "first"), ("first", "again")):
        assert wardwatch("recalibrate", "ours.csv", "--model", source, "--out", out, cwd=tmp_path).status == 0
        fits.append(json.loads((tmp_path / out / "report.json").read_text()))
    assert fits[0] == fits[1]
    assert (fits[0]["intercept"], fits[0]["slope"]) == pytest.approx((-1, 0.6), abs=0.07)
    old, new = (load(each).score(VALUES) for each in ("lnlca", tmp_path / "first"))
    assert logit(new.probability) == pytest.approx(fits[0]["intercept"] + fits[0]["slope"] * logit(old.probability))
    assert (new.model, old.band, new.band) == ("lnlca-local", "high", "moderate")
    assert "8,000 local patients" in wardwatch("models", tmp_path / "first").out
    assert not any(b"private" in each.read_bytes() for each in (tmp_path / "first").iterdir())


def test_the_number_of_deaths_chooses_the_method(tmp_path):
    died, risk = synthetic_table(tmp_path / "t.csv", 3000, intercept=-1, slope=0.5)
    assert [choose(died[:size], risk[:size]).method for size in (200, 3000)] == ["Intercept", "Intercept and slope"]
    for outcome, given in ((died[:15], risk[:15]), (died, 1 - risk)):
        with pytest.raises(TrainingError):
            choose(outcome, given)


@pytest.mark.parametrize("name", [each for each in shipped_models() if each not in ("yan-tree", "news2")])
def test_every_model_with_a_probability(name, tmp_path):
    old, random = load(name), np.random.default_rng(0)
    patients = [each for each in made_up_patients(old, 1500) if old.score(each).probability is not None]
    rows = (
        f"{n},{int(random.random() < old.score(each).probability / 2)},{','.join(map(str, each.values()))}"
        for n, each in enumerate(patients)
    )
    (tmp_path / "t.csv").write_text("\n".join([f"patient,died,{','.join(old.inputs)}", *rows]))
    model, weights, _ = recalibrated(load_history(str(tmp_path / "t.csv")), name)
    save(tmp_path / "new", model.manifest, weights, model.card)
    check_model(new := load(tmp_path / "new"))
    before, after = ([each.score(patient) for patient in patients] for each in (old, new))
    risks = [
        answer.probability
        for _, answer in sorted(zip(before, after, strict=True), key=lambda pair: pair[0].probability)
    ]
    assert risks == sorted(risks)
    assert sum(risks) == pytest.approx(sum(each.probability for each in before) / 2, rel=0.25)
    for answer in after[:100]:
        by_probability = answer.band_raised_from or answer.band
        assert by_probability == [band.name for band in new.manifest.bands if answer.probability >= band.lowest][-1]
        assert not answer.rule or answer.rule.endswith(f"risk of death {answer.probability:.1%}")
        assert not answer.interval or answer.interval[0] <= answer.probability <= answer.interval[1]


def test_a_model_without_a_probability_is_refused(tmp_path):
    synthetic_table(tmp_path / "t.csv")
    run = wardwatch("recalibrate", "t.csv", "--model", "yan-tree", "--out", "new", cwd=tmp_path)
    assert (run.status, "no probability" in run.err, (tmp_path / "new").exists()) == (2, True, False)


def test_divine_recalibrated_on_some_patients_and_tried_on_others(data):
    """Nothing that is fitted here is kept."""
    history = load_history("divine-wave1", data)

    def ratios(tested):
        new, _, _ = recalibrated(
            replace(history, patients=[p for p in history.patients if p not in tested]), "covid-pooled"
        )
        scores = score_cohort(replace(history, patients=sorted(tested)), [load("covid-pooled"), new])
        found = [validate(each, None).overall for each in scores]
        print(found[0].patients, found[0].deaths, *(each.observed_over_expected.as_text() for each in found))
        return [each.observed_over_expected.value for each in found]

    hospitals = sorted(set(history.hospitals.values()))
    assert len(hospitals) == 5
    assert np.isfinite(
        [ratios({p for p in history.patients if history.hospitals[p] == each}) for each in hospitals]
    ).all()
    assert 0.85 < ratios(set(np.random.default_rng(0).permutation(history.patients)[::2]))[1] < 1.15
