"""The page, in a real browser. That needs Playwright, and Chromium or Chrome on the path."""

import runpy
import shutil

import numpy as np
import pytest

import sot

MARKUP = "</pre></svg><script>window.hit = 1</script><img src=x onerror='window.hit = 1'>&amp;"
SOURCE = f"""
import zlib
import numpy as np

def model(x, table, steps):
    y = np.tanh(x * np.sqrt(2)) + table["{MARKUP}"]
    checksum = zlib.crc32(y)  # {MARKUP}
    for _ in range(steps):
        y = marked(y) / 2
    return y, checksum

def marked(y):
    return y + 1
"""


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "<i>model.py"
    path.write_text(SOURCE)
    module = runpy.run_path(str(path))
    module["model"].__qualname__ = module["marked"].__name__ = MARKUP
    sot.register_op(module["marked"], infer=np.empty_like)
    return sot.explain(module["model"], np.ones(8, np.float32), {MARKUP: 1.0}, 50)


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("no Chromium on the path")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-background-networking"])


@pytest.fixture
def page(browser):
    page = browser.new_page(offline=True)
    yield page
    page.close()


def test_the_page_shows_the_source_and_the_kernels_and_needs_nothing_else(report, page, tmp_path):
    path, requests, errors = tmp_path / "report.html", [], []
    report.to_html(path)
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.goto(path.as_uri())
    assert (requests, errors) == ([path.as_uri()], [])
    assert page.title() == f"sot: {MARKUP}"

    marks = page.locator("div.line .mark")
    assert marks.all_inner_texts() == ["", "native", "break", "native", "call-out", "native"]
    assert len(set(marks.evaluate_all("all => all.map(x => getComputedStyle(x).backgroundColor)"))) == 4
    assert "promoted to float64" in page.locator(".notes").inner_text()

    fused = page.locator("svg .kernel").first
    assert fused.is_visible() and "multiply, tanh, add" in fused.text_content()
    assert page.locator("svg .frame").count() == 1 and page.locator("svg .arrow").count() >= 5
    spills = """all => all.filter(step => [...step.querySelectorAll('text')].some(text =>
        text.getBoundingClientRect().right > step.querySelector('rect').getBoundingClientRect().right)).length"""
    assert page.locator("svg .step").evaluate_all(spills) == 0

    guard = page.locator(".guards li").first
    assert not guard.is_visible()
    page.get_by_text("What each call checks first").click()
    assert guard.inner_text() == report.guards[0]

    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_in_a_notebook_the_users_text_stays_text_and_the_style_stays_inside(report, page):
    outside = "<h1 id='theirs' class='line mark'>Theirs</h1>"
    style = "JSON.stringify({...getComputedStyle(document.getElementById('theirs'))})"
    page.set_content(outside)
    before = page.evaluate(style)
    page.set_content(outside + report._repr_html_())  # With no security policy to fall back on.
    assert page.evaluate(style) == before
    assert page.evaluate("window.hit") is None and page.locator("script, img, i").count() == 0
    assert page.locator(".sot-report h1").inner_text() == MARKUP
    assert page.locator("div.line.break .code").text_content() == SOURCE.splitlines()[6]
    assert "<script>" in page.locator("svg .call_out .names").first.text_content()


def test_ipython_gets_both_forms(report):
    formatters = pytest.importorskip("IPython.core.formatters")
    forms, _ = formatters.DisplayFormatter().format(report)
    assert forms == {"text/plain": str(report), "text/html": report._repr_html_()}


def test_the_file_is_utf8_and_holds_no_markup_of_the_users(report, tmp_path):
    report.to_html(str(tmp_path / "report.html"))
    text = (tmp_path / "report.html").read_bytes().decode()
    assert "<script" not in text and "<i>" not in text and "&lt;script&gt;" in text and "←" in text
