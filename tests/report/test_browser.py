"""The report in headless Chromium, with a section of every kind."""

import base64
import html
import io
import itertools
import os
import re
import shutil
import urllib.parse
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
    api.report(results, output=folder / "report.html", title="Our study")
    api.report(results["named"], output=folder / "one.html", export=folder / "exported")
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


@pytest.fixture(params=itertools.product([390, 1280], ["light", "dark"]), ids=str)
def screen(page, request):
    width, theme = request.param
    size = {"width": width, "height": 844, "deviceScaleFactor": 1, "mobile": False}
    page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    page.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [{"name": "prefers-color-scheme", "value": theme}]})
    yield request.param
    page.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    page.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": []})


def test_the_first_screen_has_the_question_the_answer_and_the_trust(page, screen):
    for part in ".question", ".answer", ".trust", *["figure"] * (screen[0] > 390):
        assert page.find_element("css selector", f"header {part}").rect["y"] < 700
    assert page.title == "Our study"
    assert page.find_elements("css selector", "nav a")[-1].get_attribute("hash") == "#methods"


def test_nothing_is_cut_off_and_the_theme_is_followed(page, screen):
    width, theme = screen
    ends = "return [...document.querySelectorAll('img, canvas')].map(one => one.getBoundingClientRect().right)"
    assert max(*page.execute_script(ends), page.execute_script("return document.documentElement.scrollWidth")) <= width
    body = page.find_element("tag name", "body")
    paper, ink = (int(re.search(r"\d+", body.value_of_css_property(x))[0]) for x in ("background-color", "color"))
    assert ink - paper > 180 if theme == "dark" else paper - ink > 180


def test_each_plot_is_saved_with_its_title_and_has_its_numbers_under_a_name_of_its_own(page):
    saved = page.execute_script(
        "addEventListener('click', event => event.preventDefault(), {signal: (stop = new AbortController()).signal});"
        "const saved = [...document.querySelectorAll('figure')].map(figure => {"
        "  const [plot, numbers] = figure.querySelectorAll('a'); plot.click();"
        "  return [figure.querySelector('h3').textContent, plot.href.slice(0, 3000), numbers.href]; });"
        "stop.abort(); return saved;"
    )
    for title, plot, numbers in saved:
        assert html.escape(title.split()[0], quote=False)[:4] in urllib.parse.unquote(plot)
        assert len(pd.read_csv(io.BytesIO(base64.b64decode(numbers.partition(",")[2])))) > 0, title
    names = page.execute_script("return [...document.querySelectorAll('a[download]')].map(link => link.download)")
    assert len(set(names)) == len(names) > 40


def test_a_command_and_the_methods_can_be_copied_and_citations_read(page):
    command = page.find_element("css selector", ".remake .command")
    page.execute_script("arguments[0].closest('details').open = true", command)
    command.find_element("xpath", "following-sibling::button").click()
    assert page.execute_script("return getSelection().toString()").startswith("doxasim simulate llama3.1")
    methods = page.find_element("id", "methods").text
    assert "[@" not in methods
    assert "(Hoffman and Gelman, 2014)" in methods


def test_the_slider_has_a_name_and_agrees_with_the_picture_after_back(page):
    slider = page.find_element("css selector", ".society input")
    assert slider.accessible_name == "Sweep"
    slider.send_keys(Keys.ARROW_RIGHT * 3)
    page.get("about:blank")
    page.back()
    slider, shown = (page.find_element("css selector", f".society {x}") for x in ("input", "output"))
    assert shown.text == f"Sweep {slider.get_property('value')}"


def test_hostile_text_stays_text(page):
    assert HOSTILE in page.find_element("tag name", "main").text
    assert not page.find_elements("css selector", "main script, [onerror]")


@pytest.mark.parametrize("width", [1280, 390])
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
    assert re.search("[a-z]{5}", opinion)
    assert not page.find_elements("css selector", "[onerror]")
    assert page.get_log("browser") == []
    page.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def test_it_prints_without_download_links(page):
    page.find_element("css selector", "details:not([open]):has(.download) summary").click()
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
