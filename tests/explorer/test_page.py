"""The page itself, in headless Chromium."""

import json
import re
import shutil
import threading
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import pytest
import torch
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from benchmarks.explorer import THREE, draw, launch, settle
from lenet import models
from lenet.explorer.app import UPLOAD_LIMIT, address, create_app, listen
from lenet.explorer.subject import Subject, open_subject
from lenet.explorer.worked import worked
from lenet.models.codes import glyphs
from lenet.models.objective import Objective
from lenet.models.wrapper import Wrapper
from lenet.training.recipes import default

pytestmark = pytest.mark.skipif(shutil.which("chromium") is None, reason="needs chromium on PATH")

SCRIBBLE = [(0.1, 0.2), (0.9, 0.8), (0.2, 0.9), (0.8, 0.1), (0.1, 0.5), (0.9, 0.4), (0.4, 0.1)]
MARKUP = "<img src=x onerror=alert(1)>"
PIXELS = "c => [c.height, c.getContext('2d').getImageData(0, 0, c.width, c.height).data.join()]"
SMALLEST_DIGIT = """Math.min(...[...document.querySelectorAll("body *")]
    .filter((e) => e.checkVisibility() && !e.children.length && /\\d/.test(e.textContent))
    .map((e) => parseFloat(getComputedStyle(e).fontSize)))"""
OVERFLOWING = """[...document.querySelectorAll(".layer h3, .kind, .class, .class b")]
    .filter((e) => e.scrollWidth > e.clientWidth + 1 || e.scrollHeight > e.clientHeight + 2)
    .map((e) => e.textContent)"""

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright, launch(playwright) as browser:
        yield browser


@contextmanager
def opened(browser, app, width=1366, **options):
    """An app's page. Any error in a script, or request to elsewhere, fails the test."""
    server, faults = listen(app, 0), []
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    home = address(server)
    try:
        with browser.new_page(viewport={"width": width, "height": 768}, **options) as page:
            page.on("pageerror", lambda error: faults.append(error))
            page.on("console", lambda note: "Security Policy" in note.text and faults.append(note))
            page.on(
                "request", lambda request: request.url.startswith(home) or faults.append(request)
            )
            page.goto(home)
            expect(page.locator("#tally")).not_to_have_text("Loading…")
            settle(page)
            yield page
    finally:
        server.shutdown()
    assert faults == []


@pytest.fixture
def visit(browser):
    with ExitStack() as stack:
        yield lambda *app, **options: stack.enter_context(opened(browser, *app, **options))


@pytest.fixture(scope="module")
def shared_page(browser, app):
    """Loading a page costs more than most tests do, and so do its animations."""
    with opened(browser, app, reduced_motion="reduce") as page:
        yield page


@pytest.fixture
def page(shared_page):
    """The bundled network, at the first test sample."""
    shared_page.unroute_all()
    shared_page.evaluate("""() => {
        location.hash = "network";
        const [index, only] = document.querySelectorAll("#index, #mistakes-only");
        [index.value, only.checked] = [0, false];
        index.onchange();
    }""")
    settle(shared_page)
    return shared_page


def pixels(page, selector):
    """(rows, columns, RGBA) of a canvas."""
    height, values = page.locator(f"{selector} canvas").last.evaluate(PIXELS)
    return torch.tensor(json.loads(f"[{values}]")).view(height, -1, 4)


def text(page, selector):
    """Once no update is on its way."""
    return page.text_content(f"body:not(:has(main[aria-busy=true])) {selector}")


def centre(locator, across=0.5, down=0.5):
    box = locator.bounding_box()
    return box["x"] + across * box["width"], box["y"] + down * box["height"]


def test_a_drawn_digit_is_read_and_δ_flows_back_from_the_target(page):
    assert text(page, "#answer") == "7"  # the first test sample, which the first stroke replaces
    draw(page, THREE[::5])
    assert text(page, "#answer") == "3"
    distances = [float(value) for value in page.locator("#forward .value").all_text_contents()]
    assert distances.index(min(distances)) == 3
    f6 = pixels(page, "#forward [data-layer=F6]")[..., 0] < 128
    assert min("0123456789", key=lambda d: (f6 != (glyphs()[d].view(12, 7) > 0)).sum()) == "3"

    panels = [f"#backward [data-layer={name}]" for name in ("F6", "C5", "S4", "C3", "S2", "C1")]
    panels += ["#backward [data-layer=Input]", "#kernels [data-layer=C1]", "#inside"]
    before = [pixels(page, panel) for panel in panels]
    page.locator("#backward").get_by_title("Make 8 the target").click()
    assert re.fullmatch(r"MAP loss for 8: [\d.]+ \(T = 16, j = [\d.]+\)", text(page, "#loss"))
    after = [pixels(page, panel) for panel in panels]
    assert not any(map(torch.equal, before, after))
    # δ at F6 is blue where an 8 has ink that a 3 lacks: raising those units lowers the loss.
    red, _, blue, _ = after[0].flatten(0, 1).T
    assert (blue > red)[glyphs()["8"] > glyphs()["3"]].all()
    assert (blue < red)[glyphs()["8"] < glyphs()["3"]].all()

    page.click("#clear")
    assert text(page, "#verdict") == "No ink"
    draw(page, [(0.5, 0.5)])
    assert (text(page, "#answer"), text(page, "#verdict")) == ("?", "No character")
    draw(page, SCRIBBLE)
    assert text(page, "#verdict") == "No character"


def test_an_entry_shows_its_value_and_can_be_pinned(page, app, unpack):
    first, second = (unpack(app.test_client().get(f"/api/sample?index={i}")) for i in (0, 1))
    # C1's maps are 28 wide and 2 apart, in 2 columns and 3 rows.
    place = centre(page.locator("#forward [data-layer=C1] canvas"), 40.5 / 58, 37.5 / 88)

    def check(selector, passes):
        name, value = text(page, selector).replace("−", "-").split(": ")
        assert name == "C1 map 3, row 7, column 10"
        assert float(value) == pytest.approx(passes["layers"][1]["a"][3, 7, 10].item(), rel=0.05)

    page.mouse.move(*place)
    check("#pointed", first)
    page.mouse.click(*place)
    page.click("#next")
    check("#pinned", second)
    assert text(page, "#pointed") == ""
    scale = re.search(r"dw ±(\S+)", text(page, "#scales"))[1].replace("−", "-")
    assert float(scale) == pytest.approx(second["layers"][1]["dw"].abs().max().item(), rel=0.05)
    assert page.evaluate(SMALLEST_DIGIT) >= 12


def test_the_value_is_of_what_is_there_and_in_view(page):
    x, y = centre(page.locator("#inside canvas").first, down=0.95)
    page.mouse.move(x, min(y, 760))
    before, label = text(page, "#pointed"), page.locator("#pointed").bounding_box()
    assert ", row " in before
    assert label["x"] >= 0 and label["y"] + label["height"] <= 768
    page.evaluate("scrollBy(0, 600)")
    expect(page.locator("#pointed")).not_to_have_text(before)
    page.evaluate("scrollTo(0, 0)")
    expect(page.locator("#pointed")).to_have_text(before)


def test_each_answer_is_shown_while_the_next_is_on_its_way(page):
    held = []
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


def test_the_keyboard_draws_picks_a_map_and_browses_the_mistakes(page, app):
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
    page.select_option("#target", "0")
    page.press("#mistakes-only", "Space")
    for button, place in [("#next", 1), ("#previous", 0), ("#previous", -1)]:
        page.press(button, "Enter")
        assert text(page, "#origin") == f"Test sample {mistakes[place]}"
        assert text(page, "#verdict") == f"✗ Labelled {text(page, '#backward .marked b')}"


def test_uploads_are_read_and_a_bad_one_loses_nothing(page, mnist, tmp_path):
    two = tmp_path / "two.png"
    Image.fromarray(255 - mnist.test.pictures[1, 0].numpy()).resize((200, 200)).save(two)
    named = {"name": f"{MARKUP}.png", "mimeType": "image/png", "buffer": two.read_bytes()}
    page.set_input_files("#file", named)
    assert (text(page, "#answer"), text(page, "#origin")) == ("2", f"{MARKUP}.png")

    for size, cause in [(100, "no picture"), (UPLOAD_LIMIT + 1, "larger than 20 MB")]:
        (tmp_path / "bad.png").write_bytes(bytes(size))
        page.set_input_files("#file", tmp_path / "bad.png")
        assert re.match(f"“bad.png”: it .*{cause}", text(page, "#problem"))
        assert (text(page, "#answer"), text(page, "#origin")) == ("–", "bad.png")
    page.select_option("#target", "5")
    assert (text(page, "#answer"), text(page, "#problem")) == ("2", "")
    assert "for 5" in text(page, "#loss")

    held = []
    page.route("**/api/picture?*", lambda route: held.append(route), times=1)
    page.set_input_files("#file", two)
    expect(page.locator("#progress")).to_have_text("Reading two.png…")
    while not held:
        page.wait_for_timeout(5)
    held.pop().continue_()
    assert (text(page, "#origin"), text(page, "#progress")) == ("two.png", "")
    two.unlink()
    page.select_option("#target", "6")
    assert ("for 6" in text(page, "#loss"), text(page, "#problem")) == (True, "")

    drag = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(tmp_path)], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        drag.send("Input.dispatchDragEvent", {"type": kind, "x": 99, "y": 199, "data": data})
    expect(page.locator("#problem")).to_contain_text("is a folder")


def test_the_stepper_shows_the_servers_numbers_beside_torchs(page):
    settings = {"size": 6, "kernel": 2, "stride": 3, "padding": 1}
    page.evaluate("location.hash = 'convolution?kernel=2&stride=3&padding=1&seed=0&step=1'")
    page.select_option("[name=size]", "6")
    settle(page)
    shown, agreements = {}, 0
    for _ in range(9):
        shown |= page.locator("#stage figure").evaluate_all("""figures => Object.fromEntries(
            figures.map((figure) => [figure.dataset.grid, [...figure.querySelectorAll("tr")].map(
                (row) => [...row.cells].map((cell) => +cell.textContent.replace("−", "-")))]))""")
        agreements += text(page, "#stage").count("agrees")
        page.press("#onward", "Enter")
    example = worked(**settings, seed=0)
    right = {f"{name}Right": grid for name, grid in example["right"].items()}
    assert (shown, agreements, text(page, "#finding")) == (example["grids"] | right, 4, "")

    for step in ("Forward", "Correlate", "dw", "dx"):
        page.locator("#steps").get_by_label(step, exact=True).check()
        page.locator("#stage table[tabindex]").last.press("ArrowRight")
        products, total = text(page, "#sum").replace("−", "-").split(" = ")
        pairs = [[int(n.strip("()")) for n in pair.split("·")] for pair in products.split(" + ")]
        assert sum(a * b for a, b in pairs) == int(total)

    cells = page.locator("#stage [data-grid=dx] td")
    cells.first.click()
    pinned = text(page, "#sum")
    assert pinned.replace("−", "-").endswith(f"= {example['grids']['dx'][0][0]:g}")
    assert page.locator("#stage [data-grid=padded] .lit").count() == 4
    cells.last.hover()
    assert text(page, "#sum") == pinned
    cells.first.click()
    cells.last.hover()
    assert text(page, "#sum") != pinned
    assert page.evaluate(SMALLEST_DIGIT) >= 12

    lesson = text(page, "#lesson")
    page.click("#reroll")
    assert text(page, "#lesson") != lesson
    lesson = text(page, "#lesson")
    page.reload()
    expect(page.locator("#formula")).to_contain_text("dx = crop")
    assert (text(page, "#lesson"), page.input_value("[name=size]")) == (lesson, "6")

    page.evaluate("location.hash = 'convolution?size=6'")
    expect(page.locator("[name=kernel]")).to_have_value("5")  # the default, and not the tab's
    page.evaluate("""() => { // as a held arrow key does: faster than the server answers
        const menu = document.querySelector("[name=size]");
        for (menu.value = 5; menu.value > 2; menu.onchange()) menu.value -= 1;
    }""")
    assert "does not fit" in text(page, "#problem")
    page.click("text=The network")
    expect(page.locator("#problem")).to_be_empty()
    page.click("text=One convolution")
    page.click("#onward")
    expect(page.locator("#problem")).to_contain_text("does not fit")
    assert page.locator("td").count() == 0


def test_a_mistake_in_the_code_is_marked_where_it_is(page, edit):

    def after(old, new, step):
        edit(old, new)
        page.evaluate(
            f"location.hash = 'convolution?size=4&kernel=3&stride=2&padding=1&step={step}'"
        )
        expect(page.locator("#steps input").nth(step - 1)).to_be_checked()
        return text(page, "#finding"), page.locator("#steps .wrong").all_text_contents()

    finding, marked = after("rotated = rot180(w)", "rotated = w", step=5)
    assert (marked, "So dx differs from torch's" in finding) == (["Rotate"], True)
    w, used = (text(page, f"#stage [data-grid={name}] table") for name in ("w", "rotated"))
    assert used == w != text(page, "#stage [data-grid=rotatedRight] table")

    finding, marked = after("F.conv2d(x, w, b,", "F.conv2d(x, rot180(w), b,", step=1)
    assert (marked, "z differs from torch" in finding) == (["Forward"], True)
    assert "but the code has" in text(page, "#sum")

    finding, marked = after("[:2], *size)", "[:2], 3, 3)", step=7)
    assert (marked, "dx is 3x3, torch's is 4x4" in finding) == (["Un-skip"], True)

    after("[:2], *size)", "[:2], *[δ.shape[2] * stride[0]] * 2)", step=3)
    page.click("#elsewhere")
    expect(page.locator("#steps .wrong")).to_have_text("Un-skip")

    finding, marked = after("rotated = rot180(w)", "rotated = rot90(w)", step=8)
    assert (marked, "NameError" in finding, "✗" in text(page, "#stage")) == ([], True, False)
    page.click("text=The network")
    page.click("#next")
    assert "δ stops at C1: NameError" in text(page, "#fault")
    assert (text(page, "#answer"), text(page, "#backward [data-layer=Input] .scale")) == (
        "2",
        "none",
    )


class Colour(torch.nn.Sequential):
    """Of torch's layers, with one convolution of many maps, and a long vector."""

    def __init__(self):
        layers = torch.nn.Conv2d(3, 48, 3), torch.nn.ReLU(), torch.nn.MaxPool2d(4)
        head = torch.nn.Linear(48 * 3 * 5, 600), torch.nn.ReLU(), torch.nn.Linear(600, 2)
        super().__init__(*layers, torch.nn.Flatten(), *head)


def test_the_page_follows_a_restart_on_someones_own_network(visit, app, tmp_path):
    running = [app]
    page = visit(lambda *request: running[-1](*request), reduced_motion="reduce")
    network = Wrapper(Colour())
    network.classes, network.extent = ("cat", "dog"), None
    network.retina = models.Retina((16, 24), (16, 24), 0.0, 1.0, channels=3)
    objective = Objective("softmax_cross_entropy", default.temperature)
    running.append(create_app(Subject(network, False, objective, "mine", data="gone.npz")))
    expect(page.locator("#title")).to_have_text("Colour")
    expect(page.locator("#tally")).to_contain_text("--data")

    Image.new("RGB", (60, 40), "red").save(tmp_path / "red.png")
    page.set_input_files("#file", tmp_path / "red.png")
    expect(page.locator("#origin")).to_have_text("red.png")
    on_the_pad = "c => [...c.getContext('2d').getImageData(140, 140, 1, 1).data]"
    assert page.locator("#pad").evaluate(on_the_pad) == [255, 0, 0, 255]
    assert text(page, "#reads").startswith("Layer 0 map 0 reads the input")
    assert pixels(page, "#forward [data-layer=Input]")[8, 12].tolist() == [255, 0, 0, 255]
    assert text(page, "#backward [data-layer=Input] .maps") == "redgreenblue"
    backward = page.locator("#backward").bounding_box()
    assert backward["y"] + backward["height"] <= 768

    last = page.locator("#forward").get_by_label("Layer 0 map 47")
    assert last.bounding_box()["width"] > 20
    last.check()  # which scrolls the maps of both passes
    expect(page.locator("#backward .picked")).to_be_in_viewport()


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution = torch.nn.Conv2d(3, 3, 3, padding=1)
        self.downsample = torch.nn.Sequential(torch.nn.Conv2d(3, 3, 1), torch.nn.BatchNorm2d(3))

    def forward(self, x):
        return (self.convolution(x) + self.downsample(x)).relu()


def test_each_sum_names_what_it_reads_and_no_name_is_cut(visit):
    blocks = torch.nn.Sequential(*(Block() for _ in range(4)))
    network = Wrapper(torch.nn.Sequential(blocks, torch.nn.Flatten(), torch.nn.Linear(192, 3)))
    network.classes, network.extent = ("airplane", "automobile", "Tomato_spider_mites" * 3), None
    network.retina = models.Retina(8, 8, 0.0, 1.0, channels=3)
    subject = Subject(network, False, Objective("softmax_cross_entropy"), "mine", data="gone.npz")
    page = visit(create_app(subject), reduced_motion="reduce")
    caption = text(page, '#forward [data-layer="0.3.add"] .kind')
    assert caption == "add of 0.3.convolution and 0.3.downsample.0, relu"
    assert text(page, "#backward .class:nth-child(2) b") == "automobile"
    assert page.evaluate(OVERFLOWING) == []


@pytest.mark.parametrize(
    "build",
    [
        lambda: models.LeCun89([f"{MARKUP}{i}" for i in range(62)]),
        lambda: models.Perceptron([f"{MARKUP}{i}" for i in range(2)]),
    ],
    ids=["LeCun89 with 62 classes", "no convolution, and 2 classes"],
)
def test_other_networks_work_on_a_phone_with_their_data_gone(visit, saved, tmp_path, build):
    network = build()
    run = saved(network, data=str(tmp_path / "gone"), loss="squared_error")
    app = create_app(replace(open_subject(run), note=MARKUP))
    page = visit(app, width=360, has_touch=True, reduced_motion="reduce")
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
        page.wait_for_timeout(150)  # a quick stroke is a fling, and Chromium drops the next tap
        finger.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [point]})
    expect(page.locator("#answer")).to_contain_text(MARKUP)
    settle(page)  # an update may move what is about to be tapped

    page.locator("#backward [data-layer=Input] .map").tap()
    expect(page.locator("#pointed")).to_contain_text("δ at Input, row ")
    expect(page.locator("#pointed")).to_be_in_viewport(ratio=1)

    page.select_option("#target", str(len(network.classes) - 1))
    assert text(page, "#backward .marked b") == network.classes[-1]
    assert text(page, "#note") == MARKUP
    assert page.is_hidden("#kernels") == isinstance(network, models.Perceptron)
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 360
