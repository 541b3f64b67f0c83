"""Synthetic cohorts as tables, whose true risks are known."""

import numpy as np

from wardwatch.engine import load


def synthetic_table(path, patients=2000, intercept=0.0, slope=1.0, seed=0, extra=()):
    """Write a CSV file with a row for each patient, and return who died and lnlca's risks.

    The true log-odds of death are `intercept` plus `slope` times lnlca's. `extra` gives the medians of further labs.
    """
    random = np.random.default_rng(seed)
    columns = {"age": random.integers(25, 95, patients), "neutrophils_pct": random.uniform(55, 85, patients).round()}
    for name, median in {"ldh": 300, "crp": 40, "lymphocytes_pct": 9, **dict(extra)}.items():
        # A lab such as sodium must vary little to stay possible.
        spread = 0.3 if median < 100 or name == "ldh" else 0.02
        columns[name] = (median * random.lognormal(0, spread, patients)).round(2)
    risk = load("lnlca").score_many(columns).probability
    true_log_odds = intercept + slope * np.log(risk / (1 - risk))
    died = random.random(patients) < 1 / (1 + np.exp(-true_log_odds))
    columns["died"] = died.astype(int)
    columns["sex"] = random.choice(["male", "female"], patients)
    columns["patient"] = [f"private-{number}" for number in range(patients)]
    columns["site"] = random.choice(["North", "<b>$S$"], patients)
    columns["time"] = np.datetime64("2021-01-01T08:00") + random.integers(120, size=patients) * np.timedelta64(1, "D")
    rows = zip(*columns.values(), strict=True)
    path.write_text("\n".join([",".join(columns), *(",".join(map(str, row)) for row in rows)]))
    return died, risk
