"""The page itself, in headless Chromium."""

import shutil
import threading
from contextlib import ExitStack

import pytest
import torch
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from benchmarks.explorer import THREE, draw, launch, settle
from lenet import models
from lenet.explorer.app import UPLOAD_LIMIT, create_app
from lenet.explorer.server import address, listen
from lenet.explorer.subject import open_subject
from lenet.explorer.worked import worked
from lenet.models.codes import glyphs

pytestmark = pytest.mark.skipif(shutil.which("chromium") is None, reason="needs chromium on PATH")

MARKUP = "<img src=x onerror=alert(1)>"
PIXELS = "c => [c.height, [...c.getContext('2d').getImageData(0, 0, c.width, c.height).data]]"

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright, launch(playwright) as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Opens an app's page. Any error in a script, or request to elsewhere, fails the test."""
    faults = []

    def open_page(app, width=1280, **options):
        server = listen(app, 0)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        stack.callback(server.shutdown)
        size = {"width": width, "height": 720}
        page = stack.enter_context(browser.new_page(viewport=size, **options))
        home = address(server)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda note: "Security Policy" in note.text and faults.append(note.text))
        page.on("request", lambda request: request.url.startswith(home) or faults.append(request))
        page.goto(home)
        expect(page.locator("#tally")).not_to_have_text("Loading…")
        settle(page)
        return page

    with ExitStack() as stack:
        yield open_page
    assert faults == []


def pixels(page, selector):
    """(rows, columns, RGBA) of a canvas."""
    height, values = page.locator(f"{selector} canvas").last.evaluate(PIXELS)
    return torch.tensor(values).view(height, -1, 4)


def text(page, selector):
    settle(page)
    return page.text_content(selector)


def test_a_drawn_digit_is_read_and_δ_flows_back_from_the_target(visit, app):
    page = visit(app)
    assert text(page, "#answer") == "7"  # the first test sample, which the first stroke replaces
    draw(page, THREE[::4])
    assert text(page, "#answer") == "3"
    distances = [float(value) for value in page.locator("#forward .value").all_text_contents()]
    assert distances.index(min(distances)) == 3
    f6 = pixels(page, "#forward [data-layer=F6]")[..., 0] < 128
    assert min("0123456789", key=lambda d: (f6 != (glyphs()[d].view(12, 7) > 0)).sum()) == "3"

    panels = [f"#backward [data-layer={name}]" for name in ("F6", "C5", "S4", "C3", "S2", "C1")]
    panels += ["#backward [data-layer=Input]", "#kernels [data-layer=C1]", "#inside"]
    before = [pixels(page, panel) for panel in panels]
    page.locator("#backward").get_by_title("Make 8 the target").click()
    assert "MAP loss for 8" in text(page, "#loss")
    after = [pixels(page, panel) for panel in panels]
    assert not any(map(torch.equal, before, after))
    # δ at F6 is blue where an 8 has ink that a 3 lacks: raising those units lowers the loss.
    red, _, blue, _ = after[0].flatten(0, 1).T
    assert (blue > red)[glyphs()["8"] > glyphs()["3"]].all()
    assert (blue < red)[glyphs()["8"] < glyphs()["3"]].all()

    page.click("#clear")
    assert text(page, "#verdict") == "No ink"


def test_each_answer_is_shown_while_the_next_is_on_its_way(visit, app):
    page, held = visit(app), []
    page.route("**/api/sample?*", lambda route: held.append(route))

    def release():
        while not held:
            page.wait_for_timeout(5)
        held.pop().continue_()

    for _ in range(3):  # the second is overtaken before it is sent
        page.click("#next")
    for index, answer in [(1, "2"), (3, "0")]:
        release()
        expect(page.locator("#answer")).to_have_text(answer)
        assert page.text_content("#origin") == f"Test sample {index}"
    assert (text(page, "#answer"), held) == ("0", [])


def test_the_keyboard_draws_picks_a_map_and_browses_the_mistakes(visit, app):
    page = visit(app)
    page.focus("#pad")
    for key in ["ArrowUp"] * 5 + ["Shift+ArrowDown"] * 10:
        page.keyboard.press(key)
    assert text(page, "#answer") == "1"

    page.locator("#forward").get_by_label("C3 map 11").focus()
    page.keyboard.press("ArrowRight")
    assert page.locator("#forward [data-layer=S2] .read").all_text_contents() == list("0134")
    assert page.locator("#backward [data-layer=C3] .picked").text_content() == "12"
    captions = page.locator("#inside figcaption").all_text_contents()
    assert captions[:12:3] == [f"S2 map {i}" for i in (0, 1, 3, 4)]
    connected = pixels(page, "#kernels [data-layer=C3]")[::6, ::6, 3] > 0
    assert connected[:, 12].tolist() == [True, True, False, True, True, False]

    mistakes = app.test_client().get("/api/test-set").json["mistakes"]
    page.press("#mistakes-only", "Space")
    for button, place in [("#next", 1), ("#previous", 0), ("#previous", -1)]:
        page.press(button, "Enter")
        assert text(page, "#origin") == f"Test sample {mistakes[place]}"
        assert "Labelled" in text(page, "#verdict")


def test_uploads_are_read_and_a_bad_one_loses_nothing(visit, app, mnist, tmp_path):
    page = visit(app)
    two = tmp_path / "two.png"
    Image.fromarray(255 - mnist.test.pictures[1, 0].numpy()).resize((200, 200)).save(two)
    named = {"name": f"{MARKUP}.png", "mimeType": "image/png", "buffer": two.read_bytes()}
    page.set_input_files("#file", named)
    assert (text(page, "#answer"), text(page, "#origin")) == ("2", f"{MARKUP}.png")

    for size, cause in [(100, "no picture"), (UPLOAD_LIMIT + 1, "larger than 20 MB")]:
        (tmp_path / "bad.png").write_bytes(bytes(size))
        page.set_input_files("#file", tmp_path / "bad.png")
        assert cause in text(page, "#problem")
    page.select_option("#target", "5")
    assert (text(page, "#answer"), text(page, "#problem")) == ("2", "")
    assert "for 5" in text(page, "#loss")


def test_the_stepper_shows_the_servers_numbers_beside_torchs(visit, app):
    page = visit(app)
    page.click("text=One convolution")
    settings = {"size": 6, "kernel": 2, "stride": 3, "padding": 1}
    for name, value in settings.items():
        page.select_option(f"[name={name}]", str(value))
    settle(page)
    shown, agreements = {}, 0
    for _ in range(9):
        shown |= page.locator("#stage figure").evaluate_all("""figures => Object.fromEntries(
            figures.map((figure) => [figure.dataset.grid, [...figure.querySelectorAll("tr")].map(
                (row) => [...row.cells].map((cell) => +cell.textContent.replace("−", "-")))]))""")
        agreements += text(page, "#stage").count("agrees")
        page.press("#onward", "Enter")
    assert (shown, agreements) == (worked(**settings, seed=0)["grids"], 3)

    for step in ("Forward", "Correlate", "dw"):
        page.locator("#steps").get_by_label(step, exact=True).check()
        page.press("#stage table[tabindex]", "ArrowRight")
        products, total = text(page, "#sum").replace("−", "-").split(" = ")
        pairs = [[int(n.strip("()")) for n in pair.split("·")] for pair in products.split(" + ")]
        assert sum(a * b for a, b in pairs) == int(total)

    page.select_option("[name=size]", "1")
    page.select_option("[name=kernel]", "5")
    assert "does not fit" in text(page, "#problem")


@pytest.mark.parametrize(
    "build",
    [
        lambda: models.LeNet5([f"{MARKUP}{i}" for i in range(62)]),
        lambda: models.LeCun89([f"{MARKUP}{i}" for i in range(2)]),
        lambda: models.BoostedLeNet4([f"{MARKUP}{i}" for i in range(10)]),
    ],
    ids=["62 classes", "LeCun89", "boosted"],
)
def test_other_networks_work_on_a_phone_with_their_data_gone(visit, saved, tmp_path, build):
    network = build()
    run = saved(network, data=str(tmp_path / "gone"), loss="squared_error")
    page = visit(create_app(open_subject(run)), width=360, has_touch=True)
    assert "--data" in text(page, "#tally")
    expect(page.locator("#next")).to_be_disabled()
    assert text(page, "#verdict") == "No ink"

    finger, pad = page.context.new_cdp_session(page), page.locator("#pad").bounding_box()
    for kind, down in [
        ("touchStart", 30),
        ("touchMove", 80),
        ("touchMove", 130),
        ("touchEnd", 130),
    ]:
        point = {"x": pad["x"] + 70, "y": pad["y"] + down}
        finger.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [point]})
    expect(page.locator("#answer")).to_contain_text(MARKUP)

    page.select_option("#target", str(len(network.classes) - 1))
    assert text(page, "#backward .marked b") == network.classes[-1]
    assert ("net 1" in text(page, "#note")) == isinstance(network, models.BoostedLeNet4)
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 360
