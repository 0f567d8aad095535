"""Both views in Firefox, on request: it is slow to start. Playwright cannot drive a stock one."""

import json
import os
import socket
import subprocess
import threading
import time

import pytest
from PIL import Image

from benchmarks.explorer import THREE
from lenet.explorer.app import address, listen

pytestmark = pytest.mark.skipif("LENET_FIREFOX" not in os.environ, reason="needs LENET_FIREFOX=1")

PREFERENCES = {"marionette.port": 0, "network.dns.disabled": True, "network.proxy.type": 0}


def wait_for(find):
    deadline = time.monotonic() + 90
    while not (found := find()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


class Marionette:
    """Firefox's own protocol: WebDriver's commands as JSON, each after its length and a colon."""

    def __init__(self, stream):
        self.stream = stream
        self.receive()
        self.send("NewSession")
        self.send("SetWindowRect", width=1366, height=860)

    def receive(self):
        length = b"".join(iter(lambda: self.stream.read(1) or b":", b":"))
        return json.loads(self.stream.read(int(length)))

    def send(self, command, **parameters):
        message = json.dumps([0, 0, f"WebDriver:{command}", parameters]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        _, _, error, result = self.receive()
        assert error is None, error
        return result and result.get("value")

    def get(self, selector, what):
        script = f"return document.querySelector(arguments[0])?.{what}"
        return self.send("ExecuteScript", script=script, args=[selector])

    def shows(self, selector, text):
        wait_for(lambda: text in (self.get(selector, "textContent") or ""))

    def stroke(self, selector, points=((0.5, 0.5),)):
        """With one point, a click. The points are shares of the element's sides."""
        box = self.get(selector, "getBoundingClientRect().toJSON()")
        places = [(box["x"] + x * box["width"], box["y"] + y * box["height"]) for x, y in points]
        first, *rest = ({"type": "pointerMove", "x": int(x), "y": int(y)} for x, y in places)
        down, up = ({"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp"))
        mouse = {"type": "pointer", "id": "mouse", "actions": [first, down, *rest, up]}
        self.send("PerformActions", actions=[mouse])


@pytest.fixture
def firefox(tmp_path):
    lines = (f'user_pref("{name}", {json.dumps(value)});\n' for name, value in PREFERENCES.items())
    (tmp_path / "user.js").write_text("".join(lines))
    with subprocess.Popen(["firefox", "--headless", "--marionette", "--profile", tmp_path]) as run:
        try:
            file = tmp_path / "MarionetteActivePort"
            port = int(wait_for(lambda: file.exists() and file.read_text()))
            with socket.create_connection(("127.0.0.1", port)) as link, link.makefile("rwb") as io:
                yield Marionette(io)
        finally:
            run.terminate()


@pytest.fixture
def home(app):
    server = listen(app, 0)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield address(server)
    server.shutdown()


def test_both_views_work(firefox, home, edit, mnist, tmp_path):
    firefox.send("Navigate", url=home)
    firefox.shows("#origin", "Test sample 0")
    firefox.stroke("#pad", THREE[::3])
    firefox.shows("#answer", "3")
    firefox.stroke("#forward [data-layer=C1] canvas", [(0.75, 0.5)])
    firefox.shows("#inside h2", "C1 map 3")
    firefox.shows("#pinned", "C1 map 3, row ")

    two = tmp_path / "two.png"
    Image.fromarray(255 - mnist.test.pictures[1, 0].numpy()).resize((200, 200)).save(two)
    [chooser] = firefox.send("FindElement", using="css selector", value="#file").values()
    firefox.send("ElementSendKeys", id=chooser, text=str(two))
    firefox.shows("#origin", "two.png")
    firefox.shows("#answer", "2")

    edit("rotated = rot180(w)", "rotated = w")
    firefox.send("Navigate", url=f"{home}#convolution?size=5&step=6")
    firefox.shows("#steps .wrong", "Rotate")
    firefox.stroke("#onward")
    firefox.send("Refresh")
    firefox.shows("#formula", "dx = crop")
    firefox.stroke("#stage [data-grid=dx] td")
    assert (
        firefox.get("#stage .pinned", "textContent")
        == firefox.get("#sum", "textContent").split()[-1]
    )
    assert (firefox.get("[name=size]", "value"), firefox.get("#problem", "textContent")) == (
        "5",
        "",
    )
