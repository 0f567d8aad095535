"""Listening, on this computer only."""

import errno
import logging
import socket

from flask import Flask
from werkzeug.serving import BaseWSGIServer, make_server

from lenet.errors import LenetError

HOST = "127.0.0.1"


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
