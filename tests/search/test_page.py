"""The review page in Chromium, against the real command."""

import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest

import harness
from tests import tiny

sync_api = pytest.importorskip("playwright.sync_api")
pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
expect = sync_api.expect
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@contextmanager
def open_page(browser, directory, width=1200):
    """Yield the page and its server's process, and fail on a script error."""
    command = tiny.build_command("review", directory, "--no-browser")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            page, errors = browser.new_page(viewport={"width": width, "height": 900}), []
            page.on("pageerror", lambda error: errors.append(error))
            page.goto(server.stdout.readline().strip())
            expect(page.locator("#question")).to_contain_text("Is this")
            yield page, server
            assert not errors
        finally:
            server.kill()


def press_key(page, key):
    page.keyboard.press(key)
    wait_until_idle(page)


def wait_until_idle(page):
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")


def drag_mouse(page, locator, start_fraction, pixels):
    box = locator.bounding_box()
    x, y = box["x"] + start_fraction * box["width"], box["y"] + box["height"] / 2
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + pixels, y, steps=3)
    page.mouse.up()


def read_rows(directory):
    return list(pd.read_csv(f"{directory}/verdicts.tsv", sep="\t").itertuples(index=False))


def test_page_leads_from_examples_to_saved_threshold(browser, run_search):
    first = next(run_search().itertuples())
    with open_page(browser, "found") as (page, _):
        expect(page.locator("#viewer .message")).to_have_count(0)
        press_key(page, "n")
        assert read_rows("found") == [(first.filename, first.onset, first.offset, "high", "no")]
        press_key(page, "z")
        assert read_rows("found") == []

        drag_mouse(page, page.locator("#viewer .spectrogram"), 0.05, 60)
        press_key(page, "m")
        drag_mouse(page, page.locator(".handle.offset"), 0.5, 40)
        press_key(page, "y")
        missed, corrected = read_rows("found")
        assert missed.offset < first.onset == corrected.onset
        assert corrected.offset > first.offset + 0.05

        press_key(page, "c")
        page.keyboard.type("yellow hum\n")
        expect(page.locator("#status")).to_have_text("Saved: yellow hum.")
        wait_until_idle(page)
        assert [row[3:] for row in read_rows("found")[2:]] == [
            ("high", "no"),
            ("yellow hum", "yes"),
        ]
        press_key(page, "l")
        expect(page.locator("nav button")).to_have_count(3)

        page.locator("nav button", has_text="low").first.click()
        wait_until_idle(page)
        page.get_by_role("tab", name="Grid").click()
        wait_until_idle(page)
        tile_count = page.locator(".tile").count()
        press_key(page, "y")
        page.locator(".tile .spectrogram").last.click()
        press_key(page, "s")
        assert [row.verdict for row in read_rows("found")[4:]] == ["yes"] * (tile_count - 1) + [
            "no"
        ]

        page.get_by_role("tab", name="Check").click()
        wait_until_idle(page)
        expect(page.locator("#estimates button").first).to_be_disabled()
        for _ in range(3):
            press_key(page, "y")
        threshold = float(page.locator("#estimates td").first.inner_text())
        page.locator("#estimates button").first.click()
        expect(page.locator("#estimates button").first).to_have_text("Saved")
    model = harness.load_model(
        "found/model", plugins=[Path(__file__).with_name("spectrum_encoder.py")]
    )
    assert model.choose_operating_point().thresholds["low"] == threshold != 0.5


def test_page_keeps_verdicts_when_server_is_killed(browser, table_review):
    with open_page(browser, "reviewed", width=380) as (page, server):
        expect(page.locator("#question")).to_have_text("Is this <b>=owl</b>?")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        other_tab = browser.new_page()
        other_tab.goto(page.url)
        expect(other_tab.locator("#question")).to_be_visible()
        press_key(page, "y")
        press_key(other_tab, "n")
        press_key(page, "u")
        server.kill()
        server.wait()
        press_key(page, "y")
        expect(page.locator("#status")).to_have_text("Not saved.")
        expect(page.locator("#error")).to_contain_text("The server does not answer")
    assert [(row.onset, row.verdict) for row in read_rows("reviewed")] == [(0, "no"), (1, "unsure")]
    with open_page(browser, "reviewed") as (page, _):
        press_key(page, "y")
        expect(page.locator("#placeholder")).to_contain_text(
            "No candidates of <b>=owl</b> are left"
        )
