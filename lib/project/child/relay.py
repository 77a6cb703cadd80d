"""Carry connections from one socket to another. Two of these lead into the sandbox."""

import contextlib
import socket
import threading
from typing import Any


def relay(listener: socket.socket, family: int, address: Any) -> None:
    """Join each connection to a new one to `address`, until the listener is shut down."""
    with contextlib.suppress(OSError):
        while True:
            near, _ = listener.accept()
            threading.Thread(target=_join, args=(near, family, address), daemon=True).start()


def _join(near: socket.socket, family: int, address: Any) -> None:
    with contextlib.suppress(OSError), near, socket.socket(family) as far:
        far.connect(address)
        for end in (near, far):
            if end.family == socket.AF_INET:  # A token must not wait for the next one.
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        back = threading.Thread(target=_pour, args=(far, near), daemon=True)
        back.start()
        _pour(near, far)
        back.join()


def _pour(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(2**16):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)  # A hang-up reaches the other side, and ends its pouring.
