"""The pages in Chromium, opened from disk."""

from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest
from allure_commons.logger import AllureFileLogger
from allure_commons.model2 import TestResult as AllureResult
from playwright.sync_api import expect

from report.browser import chromium, program
from report.samples import BASELINES, MARKUP, every_kind_of_result, with_prefix
from tiercheck.catalogue.requirements import load_catalogue
from tiercheck.cli.main import main
from tiercheck.report.folder import prepare_folder, read_report, write_report
from tiercheck.runner.pytest_hooks.allure_hook import describe

PATIENCE_MS = 120_000
PHONE = {"width": 360, "height": 740}
PAGES = ["every/index.html", "few/comparison.html", "many/comparison.html"]
MARKED_PAGES = ["marked/index.html", "few-marked/comparison.html", "many-marked/comparison.html"]
# The least contrast of any visible text, by the formula of WCAG 2.
LEAST_CONTRAST = """() => {
    const canvas = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
    const lightness = (...colours) => {
        for (const colour of colours) { canvas.fillStyle = colour; canvas.fillRect(0, 0, 1, 1); }
        const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((n) => n / 255)
            .map((n) => (n <= 0.04045 ? n / 12.92 : ((n + 0.055) / 1.055) ** 2.4));
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const behind = (e) =>
        (e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor] : []);
    return Math.min(...[...document.querySelectorAll("main *")]
        .filter((e) => e.checkVisibility() && [...e.childNodes].some((n) => n.data?.trim()))
        .map((e) => {
            const style = getComputedStyle(e);
            const ink = e instanceof SVGElement ? style.fill : style.color;
            const ratio = lightness(ink) / lightness(...behind(e));
            return Math.max(ratio, 1 / ratio);
        }));
}"""
OPEN_ALL = "document.querySelectorAll('details').forEach((each) => { each.open = true })"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    root = tmp_path_factory.mktemp("pages")
    runs = {
        "every": every_kind_of_result(),
        "marked": with_prefix(every_kind_of_result(), MARKUP + "unbroken" * 20),
        "kafka": read_report(BASELINES[1]),
    }
    for name, run in runs.items():
        prepare_folder(root / name)
        (root / name / "evidence/broker.log").write_text("the broker's log")
        write_report(run, root / name)
    for name, compared in {
        "few": ["kafka", "every"],
        "many": ["every"] * 7,
        "few-marked": ["marked", "every"],
        "many-marked": ["marked"] * 6 + ["every"],
    }.items():
        paths = [str(root / each) for each in compared]
        assert main(["compare", *paths, "--out", str(root / name)]) == 0
    return root


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE_MS)
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser, site):
    """Whatever a test does, its pages must try no network and raise no error."""
    problems = []

    def note_request(request):
        if urlsplit(request.url).scheme not in ("file", "data", "blob"):
            problems.append(request.url)

    def visit(name, **options):
        context = stack.enter_context(browser.new_context(offline=True, **options))
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("request", note_request)
        page.on("pageerror", problems.append)
        page.on("console", lambda said: said.type == "error" and problems.append(said.text))
        page.goto(f"{site.as_uri()}/{name}")
        return page

    with ExitStack() as stack:
        yield visit
    assert problems == []


def shown(page):
    return page.locator(".row:visible").evaluate_all("rows => rows.map((row) => row.id)")


def test_the_first_screen_has_the_verdict_and_the_worst_defects(visit):
    page = visit("kafka/index.html", viewport={"width": 1280, "height": 600})
    expect(page.get_by_role("heading", name="broken, none of it new")).to_be_in_viewport(ratio=1)
    expect(page.locator(".verdict")).to_contain_text("lose data")
    expect(page.locator(".harm.loses-data li").first).to_be_in_viewport(ratio=1)
    promises = [area.promise for area in load_catalogue().areas if area.promise]
    assert len(promises) == 5
    for promise in promises:
        expect(page.get_by_role("link", name=promise)).to_be_visible()


def test_filters_combine_and_survive_a_reload(visit):
    page = visit("every/index.html")
    everything = shown(page)
    page.get_by_label("Area").select_option("OFF")
    assert shown(page) == ["OFF-01", "OFF-02", "OFF-10", "OFF-08"]
    page.get_by_role("checkbox", name="fail").check()
    page.get_by_role("checkbox", name="known").check()
    assert shown(page) == ["OFF-01", "OFF-10"]
    page.get_by_label("Level").select_option("SHOULD")
    page.reload()
    assert (shown(page), page.get_by_role("status").inner_text()) == (["OFF-10"], "1 of 10")
    page.get_by_role("searchbox").fill("no such words")
    expect(page.get_by_text("No requirement matches")).to_be_visible()
    page.get_by_role("button", name="Clear").click()
    assert shown(page) == everything


def test_the_keyboard_alone_finds_a_result_and_opens_its_evidence(visit):
    page = visit("every/index.html")

    def tab_to(text):
        for _ in range(20):
            page.keyboard.press("Tab")
            if text in (focused := page.locator(":focus")).inner_text():
                assert focused.evaluate("e => getComputedStyle(e).outlineStyle") == "solid"
                return page.keyboard.press("Enter")
        return pytest.fail(f"Tab never reaches {text}")

    tab_to("Skip to the requirements")
    page.keyboard.type("/tomb-01")
    assert shown(page) == ["TOMB-01"]
    tab_to("TOMB-01")
    expect(page.get_by_text(load_catalogue().find("TOMB-01").text)).to_be_visible()
    tab_to("evidence/broker.log")
    expect(page.locator("body")).to_have_text("the broker's log")


def test_a_link_opens_its_result_although_a_filter_hid_it(visit):
    page = visit("every/index.html?verdict=pass")
    page.locator(".causes").get_by_role("link", name="OFF-02").click()
    expect(page.locator("#OFF-02").get_by_text("it was cold")).to_be_in_viewport()


def test_a_failure_is_open_with_its_timeline_even_without_scripts(visit):
    page = visit("every/index.html", java_script_enabled=False)
    picture = page.locator("#OFF-01").get_by_role("img", name="Offsets and faults")
    for part in (".mark.write", ".series circle >> nth=3", "text=fail copy", "text=breach"):
        expect(picture.locator(part)).to_be_visible()
    expect(page.locator(".row:visible")).to_have_count(10)
    expect(page.get_by_role("search")).to_be_hidden()
    page.set_viewport_size(PHONE)
    assert picture.bounding_box()["width"] < PHONE["width"]


def test_a_comparison_filters_its_differences_and_links_to_each_run(visit):
    page = visit("few/comparison.html")
    page.get_by_role("checkbox", name="differs").check()
    assert shown(page) == ["OFF-01", "OFF-08"]
    page.locator("#OFF-08").get_by_role("link", name="unsupported").click()
    expect(page.locator("#OFF-08 blockquote")).to_be_visible()
    assert page.url.endswith("/every/index.html#OFF-08")


@pytest.mark.parametrize(("plain", "marked"), [*zip(PAGES, MARKED_PAGES, strict=True)], ids=PAGES)
def test_markup_in_every_field_stays_text_and_fits_a_phone(visit, plain, marked):
    page = visit(marked, viewport=PHONE)
    page.evaluate(OPEN_ALL)
    assert (page.locator("mark").count(), page.locator("script").count()) == (0, 1)
    assert "<mark id=planted>&amp;</mark>" in page.locator(".row").last.inner_text()
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    page.get_by_label("Area").select_option(page.locator(".row").last.get_attribute("data-area"))
    assert 0 < len(shown(page)) < page.locator(".row").count()
    page.goto(page.url.partition(marked)[0] + plain)
    page.evaluate(OPEN_ALL)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


@pytest.mark.parametrize("name", PAGES[:2])
def test_all_text_is_legible_in_light_and_in_dark(visit, name):
    page = visit(name)
    page.evaluate(OPEN_ALL)
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate(LEAST_CONTRAST) >= 4.5, scheme
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def test_the_allure_page_opens_offline_and_keeps_markup_as_text(visit, site):
    program("allure")
    failed = with_prefix(every_kind_of_result().results[0].checks[0])
    result = AllureResult(uuid="1", start=1, stop=2)
    describe(result, failed, with_prefix(load_catalogue().find("OFF-01")))
    AllureFileLogger(site / "marked/allure-results").report_result(result)
    assert main(["allure", str(site / "marked")]) == 0
    assert "googletagmanager" not in (site / "marked/allure.html").read_text()
    page = visit("marked/allure.html")
    page.get_by_text("test_it").click()
    expect(page.get_by_test_id("test-result-error").first).to_contain_text("<mark id=planted>")
    assert [frame.locator("mark").count() for frame in page.frames] == [0] * len(page.frames)
