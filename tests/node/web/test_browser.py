"""An operator's day on the page of a real node, in Chromium. SPARSEPET_SCREENSHOTS names a folder for pictures."""

import os
import re
import signal
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from pydicom import dcmread

from sparsepet_clinical.node.status import read_jobs
from tests.support.cli import error_of, run
from tests.support.dicom_files import change, pet_slices, save
from tests.support.namespace import private_network
from tests.support.node import eventually, serving
from tests.support.tools import system_tool
from tests.support.toy_plugins import toy_model
from tests.support.toy_site import save_pet, save_t1

MARKUP = '<img src=x onerror="document.title=1">'
expect.set_options(timeout=60_000)


@pytest.fixture
def page(toy_site):
    """In a private network, where the browser's own calls home go nowhere."""
    with private_network(), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=system_tool("chromium"), args=["--disable-gpu"])
        page = browser.new_page(viewport={"width": 1280, "height": 720})
        page.set_default_timeout(60_000)
        yield page
        browser.close()


def picture(page, name):
    if folder := os.environ.get("SPARSEPET_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"), full_page=True)


def row(page, job):
    return page.get_by_role("row").filter(has=page.get_by_role("link", name=f"Job {job}", exact=True))


def n_results(node):
    return sum("Scaled" in dcmread(path).SeriesDescription for path in node.pacs.received)


def test_an_operator_sees_why_and_releases_retries_and_chooses(page, tmp_path):
    latch = tmp_path / "latch"
    routes = {"hot": "gain = 4", "learned": f"model = '{toy_model(tmp_path / 'model')}'", "slow": f"latch = '{latch}'"}
    toml = "".join(
        f"[[routes]]\nplugin = 'toy'\nheaders.SeriesDescription = '{name}'\nsettings.{setting}\n"
        for name, setting in routes.items()
    )
    complaints = []
    page.on("pageerror", complaints.append)
    page.on("console", lambda message: "Content Security Policy" in message.text and complaints.append(message.text))
    with serving(tmp_path, f"drain_s = 0\n{toml}[[routes]]\nplugin = 'toy'") as node:
        url, token = (line.split()[1] for line in run("page", node.folder).stdout.splitlines())
        page.goto(url)
        page.get_by_label("Your name").fill(f"Ada {MARKUP}")
        page.get_by_label("Token").fill("a guess")
        page.get_by_role("button", name="Log in").click()
        expect(page.get_by_role("alert")).to_have_text("That is not this node's token.")
        picture(page, "login")
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_text("Nothing has come yet")).to_be_visible()
        assert page.evaluate("document.cookie") == ""

        # The page follows without being reloaded.
        for number, name in enumerate(("plain", "hot", "poison", "learned", "slow"), 1):
            node.send(save_pet(tmp_path / name, SeriesDescription=name, StudyInstanceUID=f"1.2.{number}"))
            eventually(lambda number=number: read_jobs(node.folder, number))
        node.send(save_pet(tmp_path / "part", StudyInstanceUID="1.2.6")[:4])
        eventually(lambda: read_jobs(node.folder, 6))
        twice = pet_slices(NumberOfSlices=6, StudyInstanceUID="1.2.7")
        node.send(save(twice, tmp_path / "first"))
        eventually(lambda: read_jobs(node.folder, 7))
        node.send(save(change(twice, PatientWeight=82), tmp_path / "corrected"))
        node.send(save_t1(tmp_path / "t1", StudyInstanceUID="1.2.8"), ae_title="<b>MR</b>")
        shown = ["Delivered", "gain", "cannot read", "accepts model", "Toying: 1 of 2", "4 of its 6", "choose"]
        for job, text in enumerate(shown, 1):
            expect(row(page, job)).to_contain_text(text)
        expect(page.get_by_role("region", name="Needs you").get_by_role("row")).to_have_count(4)
        expect(row(page, 5).get_by_role("progressbar")).to_be_visible()
        expect(page.get_by_role("region", name="Series in no job")).to_contain_text("<b>MR</b>@127.0.0.1")
        expect(page.get_by_role("region", name="Series in no job")).to_contain_text("pet")
        expect(page.get_by_text(f"sparsepet-clinical accept {node.folder} toy")).to_be_visible()
        picture(page, "queue")
        latch.unlink()

        row(page, 2).get_by_role("link", name="Review").click()
        page.get_by_role("link", name="Open the report").click()
        assert page.evaluate("origin") == "null"
        assert page.get_by_role("img").first.evaluate("picture => picture.decode().then(() => picture.naturalWidth)")
        page.go_back()
        page.get_by_label("Reason to release").fill(f"A phantom {MARKUP}")
        page.get_by_label("Reason to release").evaluate("input => input.dataset.extension = 'was here'")
        for _ in range(2):  # The second refresh begins when the first has been shown.
            page.wait_for_event("request")
        picture(page, "held")
        expect(page.get_by_label("Reason to release")).to_have_value(f"A phantom {MARKUP}")
        eventually(lambda: n_results(node) == 12)
        page.get_by_role("button", name="Release").click()
        expect(page.get_by_role("status")).to_contain_text("Job 2 is released")
        eventually(lambda: n_results(node) == 18)

        page.goto(url)
        row(page, 3).get_by_role("button", name="Retry").click()
        expect(page.get_by_role("cell", name="job failed")).to_have_count(2)
        page.get_by_role("button", name="Cancel the job").click()
        expect(page.get_by_role("heading", level=1)).to_contain_text("cancelled")

        page.goto(url)
        row(page, 7).get_by_role("link", name="Review").click()
        expect(page.get_by_role("listitem")).to_contain_text(re.compile("PatientWeight is 70.* first and 82.* last"))
        picture(page, "conflict")
        page.get_by_role("button", name="Use what came last").click()
        eventually(lambda: n_results(node) == 24)
        assert dcmread(node.pacs.received[-1]).PatientWeight == 82

        page.get_by_role("link", name="Audit trail").click()
        release = page.get_by_role("row").filter(has=page.get_by_role("cell", name="release", exact=True))
        expect(release.get_by_role("cell").nth(1)).to_have_text(f"Ada {MARKUP} (status page)")
        expect(release.get_by_role("cell").last).to_have_text(f"A phantom {MARKUP}")
        assert page.locator("img, b").count() == 0
        picture(page, "audit")
        assert f"A phantom {MARKUP}" in run("audit", node.folder, "--job", 2).stdout

        page.set_viewport_size({"width": 420, "height": 800})
        page.goto(url)
        assert node.stop(signal.SIGTERM) == 0
        expect(page.get_by_text("The node does not answer")).to_be_visible()
        picture(page, "stopped")
    assert complaints == []
    assert token not in node.log()
    assert "No node is running" in error_of("page", node.folder)
