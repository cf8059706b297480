"""The report in headless Chromium, with a section of every kind."""

import base64
import os
import re
import shutil
from pathlib import Path

import networkx as nx
import pandas as pd
import pytest
from prerequisites import absent
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys

from doxasim import api

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("browser")]

HOSTILE = "<img src=x onerror=alert(1)><script>alert(2)</script>"
_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage"
)


def named_run():
    graph = nx.relabel_nodes(nx.karate_club_graph(), lambda number: f"{HOSTILE}'\"</script>{number}")
    return api.simulate("llama3.1", network=graph, start=[1] * 7, sweeps=8, draws=2)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, stored = tmp_path_factory.mktemp("report"), Path(__file__).parents[1] / "stored" / "v1"
    results = {path.stem: api.load(path) for path in sorted(stored.glob("*.nc"))}
    results[HOSTILE] = results.pop("debates").assign_coords(run=lambda data: [HOSTILE + x for x in data["run"].values])
    results["named"] = named_run()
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
    assert not page.find_elements("css selector", "main script, [onerror]")


@pytest.mark.parametrize("width", [1200, 360])
def test_the_slider_shows_each_sweep_and_names_stay_text(page, width):
    screen = {"width": width, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    page.refresh()
    view = page.find_element("css selector", ".society")
    canvas, slider, shown, picked = (
        view.find_element("css selector", x) for x in ("canvas", "input", "output", ".picked")
    )
    before = page.execute_script("return arguments[0].toDataURL()", canvas)
    slider.send_keys(Keys.ARROW_RIGHT * 5)
    assert shown.text == "Sweep 5"
    assert page.execute_script("return arguments[0].toDataURL()", canvas) != before

    ActionChains(page).move_to_element(canvas).perform()
    name, opinion = picked.text.rsplit(": ", 1)
    assert name.startswith(HOSTILE)
    assert opinion.startswith(str(api.to_networkx(named_run(), sweep=5).nodes[name]["opinion"]))
    assert page.execute_script("return document.documentElement.scrollWidth") <= width
    assert not page.find_elements("css selector", "[onerror]")
    assert page.get_log("browser") == []
    page.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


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
