import os
import re
import shutil
import socket
import subprocess
import sys

import pytest
from helpers import SCENARIO_FILE
from playwright.sync_api import expect, sync_playwright
from test_agents import AGENTS
from test_study import wait_for

import market_sim as ms

pytestmark = pytest.mark.slow


@pytest.fixture
def page(tmp_path):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("install Chromium to test the dashboard")
    (tmp_path / "mine.py").write_text(AGENTS)
    (tmp_path / "s.toml").write_text(SCENARIO_FILE + '[agents]\nuser = "mine.py:Dear"\n')
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["dashboard", "s.toml", "--port", str(port), "--no-browser"]
    server = subprocess.Popen([sys.executable, "-m", "market_sim", *command], cwd=tmp_path)

    def listening():
        assert server.poll() is None
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_for(listening)
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=chromium).new_page()
            page.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda route: route.abort())
            page.set_viewport_size({"width": 1500, "height": 900})
            page.set_default_timeout(90_000)
            expect.set_options(timeout=90_000)
            page.goto(f"http://127.0.0.1:{port}")
            yield page
    finally:
        server.kill()
        server.wait()


def test_load_step_change_a_control_and_play(page, tmp_path):
    rounds = ms.run(tmp_path / "s.toml").rounds.query("replicate == 0")
    paid = rounds.set_index(["mechanism", "round"]).payments
    expect(page.get_by_text("proportional-share, budget 6, 50% liars")).to_be_visible()
    page.get_by_role("button", name="Step").click()
    first = rf"Round 1 of 3.*paid {paid['proportional-share', 1]:.2f}; 15 misreports; 0 of 2"
    expect(page.get_by_text(re.compile(first))).to_be_visible()
    expect(page.locator("img[src^='blob:'], img[src^='data:image']").first).to_be_visible()

    page.locator(".v-select").click()
    page.get_by_role("option", name="knapsack", exact=True).click()
    page.get_by_role("button", name="Reset").click()
    expect(page.get_by_text("knapsack, budget 6, 50% liars")).to_be_visible()
    page.get_by_role("button", name="▶").click()
    last = rf"Round 3 of 3.*paid {paid['knapsack', 3]:.2f}"
    expect(page.get_by_text(re.compile(last))).to_be_visible()
    page.screenshot(path=tmp_path / "dashboard.png")
