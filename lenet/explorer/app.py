"""The page's server, which listens on this computer only, and its routes."""

import errno
import json
import logging
import math
import mimetypes
import socket
import uuid
from functools import cache, lru_cache
from statistics import fmean
from typing import Any

import numpy as np
import torch
from flask import Flask, Response, abort, request
from torch import Tensor
from werkzeug.exceptions import HTTPException, InternalServerError, RequestEntityTooLarge
from werkzeug.serving import BaseWSGIServer, make_server

from lenet.data.picture_files import values_of
from lenet.data.preprocessing import drawn, extent_to_draw, prepared_picture, scaled, size_of
from lenet.data.retina import from_ink, visible
from lenet.errors import LenetError
from lenet.explorer.faults import cause_of
from lenet.explorer.passes import describe, passes
from lenet.explorer.subject import Subject, mark_test_set
from lenet.explorer.worked import LIMITS, worked
from lenet.models import Retina
from lenet.pictures.normalise import normalised
from lenet.reading.separate import is_blank

HOST = "127.0.0.1"
UPLOAD_LIMIT = 20_000_000  # bytes
DRAWING_LIMIT = 280  # pixels along a side
TOO_LARGE = f"the file is larger than {UPLOAD_LIMIT // 10**6} MB; choose a smaller one"

Json = dict[str, Any]

mimetypes.add_type("text/javascript", ".js")  # Windows may say text/plain, which no module may be


def create_app(subject: Subject) -> Flask:
    app = Flask(__name__)
    app.config.update(MAX_CONTENT_LENGTH=UPLOAD_LIMIT)
    app.before_request(_refuse_strangers)
    app.register_error_handler(LenetError, lambda error: ({"error": str(error)}, 400))
    app.register_error_handler(RequestEntityTooLarge, lambda _: ({"error": TOO_LARGE}, 413))
    app.register_error_handler(HTTPException, lambda e: ({"error": e.description}, e.code))
    app.register_error_handler(InternalServerError, _unexpected)
    network, start = subject.network, uuid.uuid4().hex
    described = cache(lambda: describe(subject))
    test_set = cache(lambda: mark_test_set(subject))  # on demand: the page works without it

    @lru_cache(maxsize=1)  # a photo comes again with every change of target
    def prepared(file: bytes) -> Tensor:
        return prepared_picture(values_of(file), network)[0]

    def both_passes(picture: Tensor, label: int | None = None, **known: Any) -> Response:
        last = len(network.classes) - 1
        target = _whole("target", 0, last) if "target" in request.args else label
        known |= {"picture": _for_the_pad(picture, network.retina), "label": label}
        return _packed(passes(subject, picture, target) | known)

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers["Lenet-Start"] = start  # a page from an earlier start then reloads
        response.headers["Content-Security-Policy"] = "default-src 'self'; frame-ancestors 'none'"
        response.headers["X-Content-Type-Options"] = "nosniff"
        return response

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/api/network")
    def description() -> Response:
        return _packed(described() | {"uploadLimit": UPLOAD_LIMIT})

    @app.get("/api/test-set")
    def mistakes() -> Json:
        samples, wrong = test_set()
        return {"size": len(samples), "mistakes": wrong}

    @app.get("/api/sample")
    def sample() -> Response:
        samples, _ = test_set()
        index = _whole("index", 0, len(samples) - 1)
        return both_passes(samples.pictures[index], int(samples.labels[index]))

    @app.post("/api/drawing")
    def drawing() -> Response:
        # The pad holds nothing but ink. In a photo, a stroke from edge to edge would be a rule.
        ink = _square(request.get_data())
        if network.extent:
            picture = drawn(torch.from_numpy(normalised(ink, extent_to_draw(network))), network)
        else:  # its place and size may be what the network has learnt
            tones = ink if _has_paper(network.retina) else 1 - ink  # else as on the pad
            picture = from_ink(torch.from_numpy(255 * tones)[None], network.retina)
        return both_passes(scaled(picture, size_of(network)), blank=not ink.any())

    @app.post("/api/picture")
    def picture() -> Response:
        found = prepared(request.get_data())
        return both_passes(found, blank=is_blank(network, found))

    @app.get("/api/convolution/limits")
    def convolution_limits() -> Json:
        return LIMITS

    @app.get("/api/convolution")
    def convolution() -> Json:
        settings = {name: _whole(name, *limits) for name, limits in LIMITS.items()}
        whose = subject.about_convolution(settings["stride"], settings["padding"])
        return worked(**settings) | {"whose": whose}

    return app


def listen(app: Flask, port: int) -> BaseWSGIServer:
    """A server that is ready for `serve_forever`. Port 0 is any free one."""
    logging.getLogger("werkzeug").setLevel(logging.WARNING)  # else two lines for every pen move
    try:  # left to bind the port itself, werkzeug would print its own advice and exit
        listener = socket.create_server((HOST, port))
    except OSError as error:
        cause = "is in use" if error.errno == errno.EADDRINUSE else "is not open to you"
        raise LenetError(f"port {port} {cause}; choose another with --port") from error
    with listener:
        return make_server(HOST, port, app, threaded=True, fd=listener.fileno())


def address(server: BaseWSGIServer) -> str:
    return f"http://{HOST}:{server.port}/"


def _has_paper(retina: Retina) -> bool:
    """Whether the training pictures have a plain background, which photographs do not."""
    return math.isclose(fmean(retina.padding), retina.levels[0])


def _for_the_pad(picture: Tensor, retina: Retina) -> Tensor:
    """RGB bytes. Light ink on dark paper, as in MNIST, is turned over to look like a drawing."""
    is_negative = len(picture) == 1 and _has_paper(retina) and retina.levels[0] < retina.levels[1]
    return (255 - visible(picture) if is_negative else visible(picture)).expand(3, -1, -1)


def _packed(answer: Json) -> Response:
    """An answer that holds tensors. Printing an update's 80,000 numbers as JSON would take most of
    its time. `unpack` in static/api.js reads this:

        4 bytes     the length of the JSON, little-endian
        JSON        the answer, with {"shape": [...], "float32": offset} for each tensor
        float32     all the tensors' numbers, little-endian
    """
    numbers = bytearray()

    def place(tensor: Tensor) -> dict[str, Any]:
        offset = len(numbers) // 4
        numbers.extend(tensor.detach().numpy().astype("<f4").tobytes())
        return {"shape": tensor.shape, "float32": offset}

    text = json.dumps(answer, default=place).encode()
    body = len(text).to_bytes(4, "little") + text + numbers
    return Response(body, mimetype="application/octet-stream")


def _unexpected(error: InternalServerError) -> tuple[Json, int]:
    return {"error": cause_of(error.original_exception or error)}, 500


def _square(ink: bytes) -> np.ndarray:
    side = math.isqrt(len(ink))
    if side**2 != len(ink) or not 0 < side <= DRAWING_LIMIT:
        raise LenetError(f"a drawing is a square of bytes, up to {DRAWING_LIMIT} a side")
    return np.frombuffer(ink, np.uint8).reshape(side, side) / np.float32(255)


def _whole(name: str, least: int, most: int) -> int:
    number = request.args.get(name, type=int)
    if number is None or not least <= number <= most:
        raise LenetError(f"the {name} must be a whole number from {least} to {most}")
    return number


def _refuse_strangers() -> None:
    # A site may point its own name at 127.0.0.1. Flask before 3.1 would ignore TRUSTED_HOSTS.
    if request.host.partition(":")[0].lower() not in ("localhost", HOST):
        abort(400, f"this page answers only at localhost or {HOST}")
    # Any page that the user has open may send requests here, though it cannot read the answers.
    if request.path != "/" and request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site"):
        abort(403)
