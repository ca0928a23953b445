"""The pipes to the keeper, and the interrupts that must never cut a frame in two."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import threading

CELLS_FD, EVENTS_FD = 240, 241


class Channel:
    def __init__(self) -> None:
        os.set_inheritable(CELLS_FD, False)
        os.set_inheritable(EVENTS_FD, False)
        self.cells = open(CELLS_FD, "rb")
        self.events = open(EVENTS_FD, "wb")
        self.pid = os.getpid()
        self.lock = threading.RLock()
        self.interruptible = False
        self.writer: threading.Thread | None = None
        self.postponed = False

    def on_interrupt(self, number: int, frame: object) -> None:
        if self.writer is threading.main_thread():
            self.postponed = True
        elif self.interruptible:
            raise KeyboardInterrupt

    def receive(self) -> tuple[str, dict[str, str]] | None:
        variables: dict[str, str] = {}
        while header := self.cells.readline():
            kind, size = header.split()
            text = self.cells.read(int(size)).decode()
            if kind == b"code":
                return text, variables
            name, _, value = text.partition("=")
            variables[name] = value
        return None

    def send(self, end: str, parts: dict[str, bytes] | None = None) -> None:
        if os.getpid() != self.pid:
            return
        for stream in sys.stdout, sys.stderr:
            with contextlib.suppress(Exception):
                stream.flush()
        with self.lock:
            self.writer = threading.current_thread()
            try:
                for kind, data in {**(parts or {}), end: b""}.items():
                    self.events.write(b"%s %d\n%s" % (kind.encode(), len(data), data))
                self.events.flush()
            finally:
                self.writer = None
            if self.postponed:
                self.postponed = False
                self.on_interrupt(signal.SIGINT, None)


channel = Channel()


def utf8(text: str) -> bytes:
    return text.encode(errors="backslashreplace")
