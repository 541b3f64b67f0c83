import os
import re
import subprocess
import tomllib

import pytest
from served import serving

from support import ROOT, equation_9, score
from wardwatch.adapters.settings import Settings
from wardwatch.engine import Site
from wardwatch.engine.terminology.analytes import ANALYTES, short

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_python_examples_hold(page):
    code = "\n".join(blocks(page, "python"))
    assert "assert " in code
    exec(code, {})


def test_table_examples_score():
    examples = blocks(ROOT / "docs" / "tables.md", "csv")
    assert [score("-", stdin=each.encode()).rows[0]["probability"] for each in examples] == [equation_9()] * 2


def test_the_settings_example_loads_and_shows_the_defaults(tmp_path):
    (tmp_path / "site.toml").write_text(blocks(ROOT / "docs" / "site.md", "toml")[0])
    assert Site.from_file(tmp_path / "site.toml").windows == Site().windows


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "toml")], ids=lambda page: page.name)
def test_settings_examples_load(page):
    assert all(Settings(**tomllib.loads(each)) != Settings() for each in blocks(page, "toml"))


def test_the_integration_examples_work(tmp_path):
    page = ROOT / "docs" / "integration.md"
    with serving(tmp_path, *blocks(page, "console")[0].replace("2575", "0").split()[2:], "--port=0") as served:
        environment = os.environ | {"URL": str(served.client.base_url).rstrip("/"), "WARDWATCH_TOKEN": "token"}
        script = "\n".join(blocks(page, "sh"))
        output = subprocess.run(
            ["bash", "-ec", script], env=environment, capture_output=True, text=True, check=True
        ).stdout
    assert re.search(
        r'"band":"high".*Stored.*MSA\|AA\|1.*"patient":"1234".*"status":"scored".*"cards"', output, re.DOTALL
    )


def test_the_inputs_page_is_current():
    text = (ROOT / "docs" / "inputs.md").read_text(encoding="utf-8")
    for each in ANALYTES.values():
        row = f"| {each.label} | `{each.unit}` | {short(each.low)} to {short(each.high)} |"
        assert f"`{each.name}`" + ("" if each.choices else f" {row}") in text


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
