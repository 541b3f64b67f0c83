import shutil
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from io import BytesIO

import numpy as np
import pytest

from support import at, fhir_panel, ndjson, wardwatch
from wardwatch.engine import InputError
from wardwatch.training.cohorts import PUBLIC, cohort_path, load_cohort, physionet
from wardwatch.training.data.admissions import load_dataset
from wardwatch.training.data.dataset import INPUTS, TrainingError


@pytest.mark.parametrize(
    ("name", "patients", "deaths"),
    [("montefiore", 4711, 1148), ("stonybrook", 1025, 181), ("mangalore", 260, 74), ("divine-wave1", 3406, 711)],
)
def test_patients_and_deaths_are_those_published(data, name, patients, deaths):
    stays = load_cohort(name, data).stays
    assert (len(stays), sum(stay.died for stay in stays)) == (patients, deaths)


def physionet_with(data, folder, change):
    """Pack set A's records anew, in reverse and with other line endings, beside its outcomes."""
    archive = cohort_path("physionet-a", folder)
    archive.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(cohort_path("physionet-a", data).with_name("Outcomes-a.txt"), archive.with_name("Outcomes-a.txt"))
    with tarfile.open(archive, "w") as packed:
        for name, lines in reversed(physionet.records_in(cohort_path("physionet-a", data)).items()):
            content = "\r\n".join(change(lines)).encode()
            member = tarfile.TarInfo(f"./{name}.txt")
            member.size = len(content)
            packed.addfile(member, BytesIO(content))
    return archive


def test_physionet_is_pinned_by_its_records_however_they_are_packed(data, tmp_path):
    assert physionet.checksum(cohort_path("physionet-b", data)) == PUBLIC["physionet-b"].sha256
    assert physionet.checksum(physionet_with(data, tmp_path, list)) == PUBLIC["physionet-a"].sha256
    archive = physionet_with(data, tmp_path, lambda lines: lines[:-1])
    with pytest.raises(InputError, match="not the published file"):
        load_cohort("physionet-a", tmp_path)
    archive.with_name("Outcomes-a.txt").unlink()
    with pytest.raises(InputError, match=r"Outcomes-a\.txt is not there"):
        load_cohort("physionet-a", tmp_path)
    archive.write_bytes(cohort_path("physionet-a", data).read_bytes()[:100_000])
    with pytest.raises(InputError, match="cannot be read as an archive"):
        load_cohort("physionet-a", tmp_path)


def test_physionets_codes_and_outcomes(tmp_path):
    """The records are synthetic."""
    outcomes = ["RecordID,Length_of_stay,Survival,In-hospital_death", "1,9,7,1", "2,9,300,0", "3,-1,-1,0", "4,2,1,1"]
    (tmp_path / "outcomes.txt").write_text("\n".join(outcomes))
    start = ["Time,Parameter,Value", "00:00,Age,71", "00:00,Gender,-1"]
    first = ["FiO2,0.35", "MechVent,1", "GCS,7", "SaO2,88", "SysABP,80", "NISysABP,112", "HR,0", "Temp,-1"]
    later = ["SysABP,95", "NISysABP,0"]
    records = dict.fromkeys("234", start)
    records["1"] = [*start, *(f"01:30,{each}" for each in first), *(f"47:00,{each}" for each in later)]
    cohort = physionet.cohort_of(records, tmp_path / "outcomes.txt")
    ends = {stay.patient[-1]: ((stay.end - stay.start).days, stay.died) for stay in cohort.stays}
    assert ends == {"1": (7, True), "2": (9, False), "3": (2, False), "4": (2, True)}
    assert {patient.sex for patient in cohort.patients} == {None}
    admitted = cohort.stays[0].start
    assert [((each.time - admitted).total_seconds() / 3600, each.code, each.value) for each in cohort.results] == [
        (1.5, "fio2", 35),
        (1.5, "on_oxygen", "yes"),
        (1.5, "gcs", 7),
        (1.5, "systolic_bp", 112),
        (47, "systolic_bp", 95),
    ]


def at_site(everyone, site):
    return everyone.take(everyone.site == site)


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [
        ("crp", 40, 120),
        ("wbc", 5, 10),
        ("lymphocytes_abs", 0.7, 1.1),
        ("lymphocytes_pct", 9, 16),
        ("creatinine", 0.8, 1.2),
        ("urea_nitrogen", 13, 21),
        ("glucose", 115, 145),
        ("troponin_t", 8, 15),
        ("hemoglobin", 12, 14),
    ],
)
def test_each_sites_units_give_the_same_medians(pooled, divine, name, low, high):
    columns = [divine.column(name), *(at_site(pooled, site).column(name) for site in pooled.sites)]
    medians = [np.nanmedian(column) for column in columns if not np.isnan(column).all()]
    assert medians
    assert all(low < median < high for median in medians)


def test_montefiores_zeros_are_missing_and_its_ages_are_years(pooled):
    site = at_site(pooled, "montefiore")
    assert np.nanmin(site.matrix(["crp", "procalcitonin", "lymphocytes_abs"])) > 0
    assert (site.column("age").min(), site.column("age").max()) == (18, 103)
    assert np.isnan(site.column("sex")).all()


def test_stony_brooks_late_tests_are_left_out_and_its_ages_are_bands(pooled):
    site = at_site(pooled, "stonybrook")
    assert not {"esr", "ferritin", "ph_arterial", "d_dimer_feu"} & set(site.measured(INPUTS))
    assert np.unique(site.age_range, axis=0).tolist() == [[18, 59], [60, 74], [75, 90]]


def test_mangalores_codes_and_impossible_values(pooled):
    site = at_site(pooled, "mangalore")
    assert site.column("fever").mean() == pytest.approx(179 / 260, abs=0.02)
    assert np.isnan(site.column("sex")).sum() == 1
    assert np.nanmax(site.column("creatinine")) < 12
    assert np.nanmin(site.column("sodium")) > 90


def test_divine_has_five_hospitals_and_is_never_fitted_on(divine, data, tmp_path):
    assert len(divine.sites) == 5
    assert not {"d_dimer_feu", "d_dimer_ddu"} & set(divine.measured(INPUTS))
    run = wardwatch("train", "cart", "--cohort", "divine-wave1", "--data", data, "--out", tmp_path)
    assert (run.status, "validation only" in run.err) == (2, True)


@pytest.mark.parametrize("name", ["tongji", "mangalore"])
def test_a_cohort_written_as_fhir_is_the_same_cohort(data, pooled, tmp_path, name):
    assert wardwatch("export", name, "--data", data, "--out", tmp_path).status == 0
    again, original = load_dataset([str(tmp_path)]), at_site(pooled, name)
    measures = INPUTS[: INPUTS.index("gcs")]
    assert list(again.died) == list(original.died)
    np.testing.assert_array_equal(again.matrix(measures), original.matrix(measures))


def test_a_table_gives_first_values_outcomes_and_sites(tmp_path):
    rows = [
        "patient,time,site,died,age,ldh,CRP (mg/dL),icu",
        "a,2020-03-01,North,no,70,400,,1",
        "a,2020-03-02,North,yes,70,900,9.5,1",
        "b,2020-03-01,South,0,50,-1,1,0",
        "b,2020-03-09,South,0,50,250,2,0",
        "still here,2020-03-01,South,,50,250,2,0",
        "child,2020-03-01,South,0,9,250,2,0",
    ]
    (tmp_path / "t.csv").write_text("\n".join(rows))
    cohort = load_dataset([str(tmp_path / "t.csv")])
    np.testing.assert_array_equal(cohort.matrix(["age", "ldh", "crp"]), [[70, 400, 95], [50, np.nan, 10]])
    assert (list(cohort.died), list(cohort.site)) == ([True, False], ["North", "South"])
    assert all(said in " ".join(cohort.notes) for said in ("under 18: 1", "without an outcome: 1", "'icu'"))
    for row, fault in (
        ("c,2020-03-01,South,2,50,250,2,0", "must hold 1 or 0"),
        ("c,soon,South,1,50,250,2,0", "line 8"),
    ):
        (tmp_path / "t.csv").write_text("\n".join([*rows, row]))
        with pytest.raises(TrainingError, match=fault):
            load_dataset([str(tmp_path / "t.csv")])


@pytest.mark.parametrize(
    ("stays", "died"),
    [
        ([(-1, 50, False)], False),
        ([(-1, 50, False), (50, 90, True)], True),
        ([(-1, 50, False), (500, 590, True)], False),
        ([(-1, None, False)], None),
        ([(-1, 50, False), (51, None, False)], None),
    ],
)
def test_a_fhir_outcome_is_that_of_the_whole_time_in_hospital(tmp_path, stays, died):
    def encounter(number, start, end, expired):
        period = {"start": at(start).isoformat()} | ({"end": at(end).isoformat()} if end else {})
        disposition = {"dischargeDisposition": {"coding": [{"code": "exp" if expired else "home"}]}}
        stay = {
            "class": {"code": "IMP"},
            "subject": {"reference": "Patient/p"},
            "period": period,
            "hospitalization": disposition,
        }
        return {"resourceType": "Encounter", "id": f"e{number}", **stay}

    (tmp_path / "a.ndjson").write_bytes(ndjson([*fhir_panel(), *(encounter(n, *stay) for n, stay in enumerate(stays))]))
    if died is None:
        with pytest.raises(TrainingError, match="still in hospital"):
            load_dataset([str(tmp_path)])
    else:
        assert list(load_dataset([str(tmp_path)]).died) == [died]


@pytest.fixture
def mirror(data, tmp_path):
    for name, known in PUBLIC.items():
        if known.copy:
            (tmp_path / "served" / known.copy).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(cohort_path(name, data), tmp_path / "served" / known.copy)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_download_fetches_checks_and_overwrites_nothing(mirror, tmp_path):
    def download(*names):
        return wardwatch("download", *names, "--data", tmp_path / "mine", "--mirror", mirror)

    served, saved = tmp_path / "served" / PUBLIC["mangalore"].copy, cohort_path("mangalore", tmp_path / "mine")
    real = served.read_bytes()
    served.write_bytes(real[:-1])
    assert "does not match its checksum" in download("mangalore").err
    served.unlink()
    assert "404" in download("mangalore").err
    assert not saved.exists()
    served.write_bytes(real)
    assert len(download().out.splitlines()) == 5
    assert len(load_cohort("mangalore", tmp_path / "mine").stays) == 260
    saved.write_bytes(b"mine")
    assert (download("mangalore").status, saved.read_bytes()) == (2, b"mine")
    with pytest.raises(InputError, match="not the published file"):
        load_cohort("mangalore", tmp_path / "mine")
    assert "not published as one file" in download("divine-wave1").err
