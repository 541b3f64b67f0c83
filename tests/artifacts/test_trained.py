"""The shipped models that wardwatch fitted itself."""

import re
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from support import ROOT
from wardwatch.engine import load
from wardwatch.engine.models.conformance import made_up_patients
from wardwatch.engine.terminology.analytes import ANALYTES
from wardwatch.training.data.arrays import logit
from wardwatch.training.data.dataset import INPUTS
from wardwatch.training.evaluation.metrics import performance
from wardwatch.training.report.card import risks
from wardwatch.training.run.ship import TRAINED, comparison

POOLED = load()
NORMAL = {"spo2": 98, "respiratory_rate": 15, "heart_rate": 72, "systolic_bp": 120, "temperature": 36.8}
NORMAL |= {"wbc": 7, "neutrophils_pct": 60, "neutrophils_abs": 4.2, "lymphocytes_pct": 30, "lymphocytes_abs": 2.1}
NORMAL |= {"monocytes_pct": 7, "platelets": 260, "hemoglobin": 14, "hematocrit": 42, "mcv": 89, "rdw_cv": 13}
NORMAL |= {"crp": 3, "ldh": 180, "procalcitonin": 0.04, "ferritin": 120, "urea_nitrogen": 13, "creatinine": 0.9}
NORMAL |= {"sodium": 140, "potassium": 4.2, "glucose": 92, "ast": 24, "alp": 75, "bilirubin_total": 0.6, "albumin": 4.3}
NORMAL |= {"inr": 1, "lactate": 1.1, "d_dimer_feu": 300, "d_dimer_ddu": 150, "troponin_i": 4, "troponin_t": 6}
NORMAL |= {"nt_probnp": 60, "calcium_total": 9.4}
COUNT = {"age": 70, "wbc": 9, "hemoglobin": 13, "platelets": 180, "lymphocytes_abs": 0.7}


@pytest.mark.parametrize("name", TRAINED)
def test_adding_a_normal_result_never_raises_risk_materially(name, pooled):
    model = load(name)
    data = pooled.take(np.arange(0, len(pooled), 2))
    for test in set(model.inputs) & set(NORMAL):
        without = data.with_columns([test], np.nan)
        if test.startswith(("wbc", "neutro", "lympho", "mono")):
            # These bring each other along, and a normal share of a high white count is no normal count.
            kin = [
                name for name in INPUTS if name.startswith(test[:4] if test != "wbc" else ("neutro", "lympho", "mono"))
            ]
            without = data.with_columns(["wbc"], NORMAL["wbc"]).with_columns([test, *kin], np.nan)
        rise = risks(model, without.with_columns([test], NORMAL[test])) - risks(model, without)
        rise = rise[~np.isnan(rise)]
        if name == "covid-pooled":
            assert (rise.mean() < 0.001, np.quantile(rise, 0.99) < 0.01, rise.max() < 0.04) == (True,) * 3, test
        elif len(rise):  # the papers' methods constrain no shape, so this holds only for most patients
            assert (rise.mean() < 0.01, np.quantile(rise, 0.95) < 0.05) == (True, True), test


def test_the_dnn_scores_from_age_and_routine_labs():
    answer = load("dnn").score(COUNT | {"creatinine": 1.4})
    assert (answer.status, "fever" in answer.imputed) == ("scored", True)


@pytest.mark.parametrize("name", TRAINED)
def test_a_cards_external_figure_is_the_shipped_models(name, divine):
    model = load(name)
    measured = performance(divine.died, risks(model, divine), divine.column("age"))
    scored, area = re.search(r"\| (?:External|All) \| ([\d,]+) .*?\| \d+ \| ([\d.]+|-)", model.card).groups()
    assert (scored, area) == (f"{measured.scored:,}", f"{measured.auroc:.3f}" if measured.scored else "-")


def test_the_comparison_page_is_current(pooled, divine):
    page = comparison(ROOT / "artifacts", pooled.take(pooled.site == "tongji"), divine)
    assert page == (ROOT / "docs" / "comparison.md").read_text(encoding="utf-8")


class TestCovidPooled:
    def test_on_divine(self, divine):
        risk = risks(POOLED, divine)
        measured = performance(divine.died, risk, divine.column("age"))
        assert measured.auroc == pytest.approx(roc_auc_score(divine.died[risk == risk], risk[risk == risk]))
        assert measured.auroc >= 0.83
        assert 0.8 <= measured.slope <= 1.25
        assert measured.scored > 0.85 * 3406

    def test_dropping_any_two_labs_costs_little_on_average(self, divine, pooled):
        for data in (divine, pooled.take(pooled.site == "stonybrook")):
            whole, losses = risks(POOLED, data), []
            for pair in combinations(data.labs_among(data.measured(POOLED.inputs)), 2):
                risk = risks(POOLED, data.with_columns(pair, np.nan))
                died = data.died[risk == risk]
                losses.append(roc_auc_score(died, whole[risk == risk]) - roc_auc_score(died, risk[risk == risk]))
            assert np.mean(losses) < 0.02

    def test_it_scores_from_age_and_a_blood_count_but_not_from_less(self):
        assert POOLED.score(COUNT).status == "scored"
        assert POOLED.score(COUNT | {"age": None}).missing == ("age",)
        assert POOLED.score({"age": 70, "spo2": 90, "crp": 100}).status == "insufficient_data"

    def test_it_takes_percentages_or_counts_and_bun_or_urea(self):
        other = COUNT | {"lymphocytes_abs": None, "lymphocytes_pct": 70 / 9, "urea": (10, "mmol/L")}
        assert POOLED.score(other).probability == pytest.approx(
            POOLED.score(COUNT | {"urea_nitrogen": 28.014}).probability
        )

    def test_each_result_narrows_the_interval_and_the_named_test_most(self):
        def width(values):
            return np.ptp(logit(np.array(POOLED.score(values).interval)))

        known = dict(COUNT)
        for _ in range(6):
            answer = POOLED.score(known)
            # A percentage would bring its count with it.
            others = [name for name in answer.imputed if name in NORMAL and not name.startswith("neutro")]
            assert answer.interval[0] < answer.probability < answer.interval[1]
            assert width(known | {answer.next_test: NORMAL[answer.next_test]}) == pytest.approx(
                min(width(known | {n: NORMAL[n]}) for n in others)
            )
            assert all(width(known | {name: NORMAL[name]}) <= width(known) + 1e-9 for name in others)
            known[answer.next_test] = NORMAL[answer.next_test]

    @given(seed=st.integers(0, 10_000), hidden=st.sets(st.sampled_from(POOLED.inputs[1:]), max_size=25))
    def test_a_worse_value_never_lowers_the_risk_whatever_is_missing(self, seed, hidden):
        patient = made_up_patients(POOLED, 1, seed)[0] | dict.fromkeys(hidden) | {"wbc": None}
        for name, better, worse in [
            ("age", 50, 80),
            ("crp", 20, 200),
            ("spo2", 94, 80),
            ("platelets", 200, 60),
            ("sodium", 140, 160),
            ("sodium", 138, 120),
        ]:
            low, high = (POOLED.score(patient | {name: value}).probability for value in (better, worse))
            assert low is None or low <= high

    def test_sodium_is_u_shaped(self):
        low, normal, high = (POOLED.score(COUNT | {"sodium": value}).probability for value in (120, 139, 160))
        assert low > normal < high

    def test_there_is_no_cliff_beyond_the_training_range(self):
        for spec in POOLED.manifest.inputs:
            if spec.training_range and not spec.name.startswith(("age", "wbc", "neutro", "lympho")):
                ends = spec.training_range, (ANALYTES[spec.name].low, ANALYTES[spec.name].high)
                at_edge, beyond = ([POOLED.score(COUNT | {spec.name: v}).probability for v in pair] for pair in ends)
                assert beyond == pytest.approx(at_edge, abs=0.002), spec.name
