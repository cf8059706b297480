"""The report in headless Chromium, with a section of every kind."""

import base64
import os
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from prerequisites import absent
from selenium import webdriver

from doxasim import api

pytestmark = pytest.mark.xdist_group("browser")

HOSTILE = "<img src=x onerror=alert(1)><script>alert(2)</script>"
_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage"
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, stored = tmp_path_factory.mktemp("report"), Path(__file__).parents[1] / "stored" / "v1"
    results = {path.stem: api.load(path) for path in sorted(stored.glob("*.nc"))}
    results[HOSTILE] = results.pop("debates").assign_coords(run=lambda data: [HOSTILE + x for x in data["run"].values])
    api.report(results, output=folder / "report.html", export=folder / "exported")
    return folder


@pytest.fixture(scope="module")
def page(folder):
    browser, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (browser and driver):
        absent("chromium and chromedriver are not on the path")
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    # Chromium's sandbox refuses to start as root, which containers often are.
    for flag in _FLAGS.split() + ["--no-sandbox"] * (os.getuid() == 0):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as page:
        page.set_network_conditions(offline=True, latency=0, throughput=0)
        page.get((folder / "report.html").as_uri())
        yield page


def test_it_loads_offline_with_every_figure_and_no_console_message(page):
    widths = page.execute_script("return [...document.images].map(image => image.naturalWidth)")
    assert len(widths) > 20
    assert min(widths) > 0
    assert page.get_log("browser") == []


def test_the_answer_and_the_verdict_come_first(page):
    page.set_window_size(1200, 800)
    assert page.find_element("css selector", ".summary p").rect["y"] < 300
    assert page.find_element("css selector", ".verdict").rect["y"] < 600


def test_hostile_text_stays_text(page):
    assert HOSTILE in page.find_element("tag name", "main").text
    assert not page.find_elements("css selector", "script, [onerror]")


def test_a_narrow_screen_needs_no_sideways_scrolling(page):
    phone = {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": True}
    page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    assert page.execute_script("return document.documentElement.scrollWidth") <= 360
    page.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def test_it_prints_without_download_links(page):
    page.find_element("css selector", "details:not([open]) summary").click()
    link = page.find_element("css selector", "details[open] .download")
    assert link.is_displayed()
    page.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "print"})
    assert not link.is_displayed()
    assert len(re.findall(rb"/Type /Page\b", base64.b64decode(page.print_page()))) > 5
    page.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": ""})


def test_figures_export_as_svg_and_png_and_tables_as_csv(folder):
    svg, png, tables = (sorted((folder / "exported").glob(f"*.{suffix}")) for suffix in ("svg", "png", "csv"))
    assert [path.stem for path in svg] == [path.stem for path in png] != []
    assert min(len(pd.read_csv(path)) for path in tables) > 0
