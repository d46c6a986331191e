"""The review page in a real browser."""

import os
import shutil
from urllib.parse import quote

import pytest
from playwright.sync_api import expect, sync_playwright

from edgekit.data import open_dataset
from tests.line.stand_in import BOARD, png, save

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="Chromium is not installed")


@pytest.fixture
def page():
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM) as browser:
        page, errors = browser.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert not errors


def reviewed(tmp_path):
    dataset = open_dataset(tmp_path / "records")
    return {
        each.image.name.split(".")[0]: [
            (dataset.classes[label], box.round().tolist()) for label, box in zip(each.labels, each.boxes, strict=True)
        ]
        for each in dataset.samples
    }


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def test_by_keyboard_the_doubtful_board_comes_first_and_nothing_undecided_is_saved(serving, page, tmp_path):
    with serving(golden=save(tmp_path / "golden.png", False)) as client:
        for serial, (board, broken) in enumerate([("one", True), ("two", True), ("doubt", "perhaps"), ("ok", False)]):
            client.inspect(board, png(broken, serial=serial))
        page.goto(client.url)
        name = page.locator("#name")
        expect(name).to_have_text("doubt")
        expect(page.locator("#yield")).to_have_text("25.0%")
        expect(page.get_by_text("Golden board")).to_be_visible()
        press(page, "Enter")
        expect(page.locator("#message")).to_have_text("Confirm or dismiss every finding first.")
        press(page, "c", "Enter")
        expect(name).to_have_text("one")
        press(page, "ArrowLeft")
        expect(name).to_have_text("doubt")
        press(page, "d", "Enter")
        expect(name).to_have_text("one")
        press(page, "ArrowRight")
        expect(name).to_have_text("two")
        press(page, "Shift+ArrowRight", "Alt+Shift+ArrowDown", "1", "n", "2", "Enter")
        expect(name).to_have_text("one")
        expect(page.locator("#defects tr")).to_have_text(["b2", "a1"])
    assert reviewed(tmp_path) == {"doubt": [], "two": [("a", [10, 5, 30, 30]), ("b", [61, 61, 67, 67])]}


def test_by_mouse_behind_a_token_with_names_that_stay_text(serving, page, tmp_path):
    token, board = "a-long-enough-token", "<img src=x onerror=alert(1)>"
    with serving(token=token) as client:
        for serial in range(50):
            picture = png(serial == 0, (BOARD * (1 if serial < 25 else 0.9)).astype("u1"), serial)
            path = f"/inspect?board={quote(board) if serial == 0 else serial}&product={quote('<b>p')}"
            client.call("POST", path, picture, Authorization=f"Bearer {token}")
        page.goto(client.url)
        page.get_by_label("token").fill(token)
        page.get_by_role("button", name="Open").click()
        expect(page.locator("#name")).to_have_text(f"{board} (<b>p)")
        expect(page.get_by_role("alert")).to_have_text("Drift on <b>p: the pictures are becoming too dark.")
        expect(page.get_by_text("Golden board")).to_be_hidden()
        page.get_by_role("button", name="Dismiss").click()
        place = page.locator("#picture").bounding_box()
        page.mouse.move(place["x"] + place["width"] * 3 / 4, place["y"] + place["height"] / 2)
        page.mouse.down()
        page.mouse.move(place["x"] + place["width"] / 2, place["y"] + place["height"] + 20)
        page.mouse.up()
        page.get_by_label("Class").last.select_option("b")
        page.get_by_role("button", name="Save").click()
        expect(page.locator("#name")).not_to_be_visible()
    assert list(reviewed(tmp_path).values()) == [[("b", pytest.approx([64, 64, 96, 128], abs=1))]]
