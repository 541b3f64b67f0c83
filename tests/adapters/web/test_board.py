"""The board in Chromium. WARDWATCH_SCREENSHOTS names a folder for pictures of it."""

import os
import re
import shutil
from pathlib import Path

import pytest
from live import ILL, WELL, admitted, labs, stay, vitals
from playwright.sync_api import expect, sync_playwright
from served import configure, serving

from support import VALUES, bundle, fhir_patient, skip_or_fail
from wardwatch.engine import load, shipped_models
from wardwatch.engine.terminology.analytes import ANALYTES

MARKUP = '<img src=x onerror="document.title=1">'


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or skip_or_fail("install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic", "--disable-gpu"])


@pytest.fixture
def page(browser):
    page, troubles = browser.new_page(viewport={"width": 1440, "height": 900}), []
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("console", lambda line: "Content Security Policy" in line.text and troubles.append(line.text))
    page.on("request", lambda sent: sent.url.startswith("http://127.0.0.1") or troubles.append(sent.url))
    yield page
    page.close()
    assert not troubles


def sign_in(page, client, token="token"):
    page.goto(str(client.base_url))
    page.get_by_label("Your name").fill("Night nurse")
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="All wards")).to_be_visible()


def look(page, name):
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), "it scrolls sideways"
    if folder := os.environ.get("WARDWATCH_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"), full_page=name != "demo")


def test_a_shift_on_the_board(page, tmp_path):
    with serving(configure(tmp_path, http={"refresh_seconds": 0.2})) as (process, client, _):
        odd_ward = stay("well", location=[{"location": {"display": MARKUP}}])
        resources = [fhir_patient(id="well"), odd_ward, *labs(WELL, 3, "well"), *admitted("bare")]
        client.post("/fhir", json=bundle([*resources, fhir_patient(id="old"), *labs(WELL, 200, "old")]))
        sign_in(page, client)
        expect(page.locator("#scored td").first).to_have_text(MARKUP)
        expect(page.locator("#unscored")).to_contain_text(
            re.compile("old.*Stale.*bare.*Cannot score: no usable panel", re.DOTALL)
        )

        client.post("/fhir", json=bundle([*admitted("ill"), *labs(WELL, 40, "ill"), *labs(ILL, 2, "ill")]))
        expect(page.locator("#scored tbody tr").first).to_contain_text(
            re.compile("ill.*▲ high.*up from.*Alert", re.DOTALL)
        )
        page.set_viewport_size({"width": 768, "height": 1024})
        look(page, "tablet")

        for _ in range(15):  # by keyboard alone from here
            if page.evaluate("document.activeElement.textContent") != "ill":
                page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(page.locator("#panel")).to_contain_text("800 U/L")
        page.locator(".trajectory a").first.press("Enter")
        expect(page.locator("#panel")).to_contain_text("180 U/L")
        look(page, "tablet-patient")
        page.get_by_label("Reason").press_sequentially("Seen by")
        client.post("/fhir", json=bundle(labs(WELL, 20, "ill")))
        expect(page.locator(".trajectory a")).to_have_count(3)
        page.keyboard.type(" the registrar")
        page.keyboard.press("Enter")
        expect(page.locator("#alerts")).to_contain_text("Snoozed by Night nurse: Seen by the registrar")
        page.get_by_role("button", name="Acknowledge").press("Enter")
        expect(page.locator("#alerts")).to_contain_text("Seen by Night nurse")

        page.get_by_role("link", name="Ward", exact=True).click()
        page.get_by_role("link", name=MARKUP).click()
        expect(page.locator("tbody tr")).to_have_count(1)
        process.kill()
        expect(page.locator("#lost")).to_contain_text("FROZEN")
        look(page, "frozen")


def test_a_clinician_chooses_the_spo2_scale_and_stops_pages(page, tmp_path):
    with serving(configure(tmp_path)) as (_, client, _):
        client.post("/fhir", json=bundle([*admitted(), *labs(WELL, 5), *vitals(0.2, spo2=89)]))
        sign_in(page, client)
        page.locator("#scored a").click()
        expect(page.locator("#bedside")).to_contain_text(re.compile("NEWS2 3.*low-medium", re.DOTALL))
        page.get_by_label("Why").fill("comfort care")
        page.get_by_role("button", name="Stop pages").click()
        expect(page.locator("#alerts")).to_contain_text("Night nurse stopped pages for this stay: comfort care")
        look(page, "pages-stopped")
        page.set_viewport_size({"width": 768, "height": 1024})
        page.get_by_role("link", name="Ward", exact=True).click()
        expect(page.locator("#scored")).to_contain_text("Not paged: Night nurse")
        look(page, "tablet-findings")
        page.locator("#scored a").click()
        page.get_by_role("button", name="Resume pages").click()
        expect(page.locator("#stopped")).to_have_count(0)
        page.get_by_role("button", name="Use SpO2 scale 2").click()
        expect(page.locator("#bedside")).to_contain_text(re.compile("NEWS2 0.*scale 2", re.DOTALL))
        page.get_by_role("button", name="Go back to SpO2 scale 1").click()
        expect(page.locator("#bedside")).to_contain_text("NEWS2 3")


def test_a_lost_feed_and_an_ended_sign_in_are_said_loudly(page, tmp_path):
    with serving(configure(tmp_path, {"quiet_minutes": 0.02}, http={"refresh_seconds": 0.2})) as (_, client, _):
        sign_in(page, client)
        expect(page.locator("#status")).to_contain_text("THE FEED IS LOST")
        look(page, "feed-lost")
        client.post("/fhir", json=bundle(labs(WELL, 1)))
        expect(page.locator("#status")).to_be_empty()
        page.context.clear_cookies()
        expect(page.locator("#lost")).to_contain_text("sign-in has ended")


def test_the_calculator_draws_every_model(page, tmp_path):
    typed = VALUES | {"sex": "male", "comorbidities": 1, "respiratory_rate": 24, "spo2": 91, "gcs": 15, "esr": 40}
    typed |= {"urea_nitrogen": 30, "ast": 50, "aptt": 35}
    with serving(configure(tmp_path)) as (_, client, _):
        sign_in(page, client)
        for name in shipped_models():
            model = load(name)
            usual = {each.name: each.reference for each in model.manifest.inputs if not ANALYTES[each.name].choices}
            values = (usual if model.manifest.scorer == "onnx" else {}) | {
                k: v for k, v in typed.items() if k in model.inputs
            }
            page.goto(str(client.base_url.join(f"/board/what-if?model={name}")))
            for key, value in values.items():
                field = page.locator(f"[name={key}]")
                (field.select_option if key == "sex" else field.fill)(str(value))
            page.get_by_role("button", name="Score").click()
            expect(page.locator(".lead .band")).to_contain_text(model.manifest.band_label(model.score(values).band))
            drawing = {"nomogram": ".nomogram", "additive": ".nomogram", "rules": ".path"}.get(model.manifest.scorer)
            expect(page.locator(drawing or ".nomogram, .labs")).to_be_visible()
            look(page, f"what-if-{name}")
        page.locator("[name=crp]").fill(MARKUP)
        page.keyboard.press("Enter")
        expect(page.locator(".problem")).to_contain_text(f"Cannot score: crp = '{MARKUP}'")


def test_the_demo_plays(page, tmp_path):
    with serving(tmp_path, "demo", "--serve", "--port=0") as (process, client, _):
        sign_in(page, client, process.stderr.readline().split()[-1])
        expect(page.locator("#status")).to_contain_text("SYNTHETIC")
        expect(page.locator("#scored tbody tr").nth(8)).to_be_visible()
        expect(page.locator("#clock")).not_to_have_text(page.locator("#clock").inner_text())
        expect(page.locator("#scored")).to_contain_text("Critical potassium")
        look(page, "demo")
        page.set_viewport_size({"width": 768, "height": 1024})
        look(page, "tablet-demo")
        page.set_viewport_size({"width": 1440, "height": 900})
        page.get_by_role("link", name="synthetic-01").last.click()
        expect(page.locator(".trajectory")).to_have_count(2)
        look(page, "patient")
        process.terminate()
        assert process.wait(30) == 0
