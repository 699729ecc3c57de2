"""The URL that `catfit ui` prints, in Chromium. Set SCREENSHOT to a path to save a screenshot."""

import os
import re
import shutil

from playwright.sync_api import expect, sync_playwright

from tests.support import launch_command, wait_for_exit


def test_ui_shows_child_runs_metrics_and_artifacts(reference_run):
    process = launch_command("ui", cwd=reference_run.working_directory)
    try:
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1500, "height": 850})
            page.route(re.compile(r"^https?://(?!127\.0\.0\.1:)"), lambda route: route.abort())
            page.set_default_timeout(60_000)
            expect.set_options(timeout=60_000)
            page.goto(process.stdout.readline().strip())
            assert_child_runs_listed(page)
            page.get_by_role("link", name="run", exact=True).click()
            expect(page.get_by_text("no statistical test").first).to_be_attached()
            assert_loss_curve_plotted(page)
            assert_figure_rendered(page)
    finally:
        process.terminate()
    wait_for_exit(process, 143)


def assert_child_runs_listed(page):
    expect(page.get_by_role("link", name="run", exact=True)).to_be_visible()
    page.locator('.ag-row [col-id*="Run Name"] button').first.click()
    expect(page.get_by_role("link", name=re.compile(r"^start \d")).first).to_be_visible()
    expect(page.get_by_role("link", name=re.compile(r"^finalist \d")).first).to_be_visible()


def assert_loss_curve_plotted(page):
    page.get_by_role("tab", name="Model metrics").click()
    page.get_by_placeholder("Search metric charts").fill("best_loss_so_far")
    expect(page.locator(".js-plotly-plot path.js-line").first).to_be_attached()
    if screenshot_path := os.environ.get("SCREENSHOT"):
        page.wait_for_timeout(2000)
        page.screenshot(path=screenshot_path)


def assert_figure_rendered(page):
    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_text("acceptable_region.svg").first.click()
    page.wait_for_function(
        "[...document.images].some(i => i.src.startsWith('blob:') && i.naturalWidth > 600)"
    )
