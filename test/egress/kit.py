"""Servers and clients for the egress cases. They all run where there is nothing but loopback."""

import os
import queue
import select
import socket
import struct
import subprocess
import sys
import textwrap
import threading
import time
from collections.abc import Callable
from pathlib import Path

PATIENCE = 25
DNS = "127.0.0.1:5353"

Handler = Callable[[socket.socket], object]
children: list[subprocess.Popen[str]] = []


def same(got: object, wanted: object) -> None:
    assert got == wanted, f"got {got!r}, not {wanted!r}"


def until(probe: Callable[[], object]) -> object:
    """The first true result, for what no event announces."""
    deadline = time.monotonic() + PATIENCE
    while not (result := probe()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return result


def start(*command: str, **options: object) -> subprocess.Popen[str]:
    defaults = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    children.append(subprocess.Popen(command, text=True, **(defaults | options)))
    return children[-1]


def finish(process: subprocess.Popen[str], status: int = 0) -> str:
    """Its output, or with a status other than 0, its errors too."""
    out, err = process.communicate(timeout=PATIENCE)
    assert process.returncode == status and (status or not err), (process.returncode, out, err)
    return out + (err or "")


def run(*command: str, status: int = 0, **options: object) -> str:
    return finish(start(*command, **options), status)


def runsbx(*words: str) -> list[str]:
    """The command line. Should it resolve a name, then only at a server of the test's."""
    return ["runsbx", *words[:-1], "--dns", DNS, *os.environ["FLAGS"].split(), words[-1]]


def site(name: str, port: int | None = None) -> list[str]:
    """The flags that allow a name which leads to this host's loopback."""
    return ["--allow-net", f"{name}:{port}" if port else name, "--add-host", f"{name}=127.0.0.1"]


PRELUDE = """
import errno, os, select, socket, sys

def outcome(action, *arguments):
    try:
        return action(*arguments)
    except socket.gaierror as error:
        return {socket.EAI_NONAME: "no such name", socket.EAI_AGAIN: "no answer"}[error.errno]
    except OSError as error:
        return errno.errorcode[error.errno]

def dial(host, port):
    client = socket.socket()
    client.connect((host, port))
    return client

def talk(host, port, *pieces):
    with dial(host, port) as client:
        for piece in pieces:
            client.sendall(piece)
            answer = client.recv(65536)
        return answer

def show(action, *arguments):
    print(outcome(action, *arguments), flush=True)
"""


def python(source: str, *arguments: str) -> list[str]:
    return [sys.executable, "-ISc", PRELUDE + textwrap.dedent(source), *arguments]


def guest(flags: list[str], source: str, *arguments: str, **options: object) -> list[str]:
    """The lines that a script prints in a sandbox."""
    return run(*runsbx(*flags, "--"), *python(source, *arguments), **options).splitlines()


def background(action: Callable[..., object], *arguments: object) -> None:
    threading.Thread(target=action, args=arguments, daemon=True).start()


def serve(port: int, handle: Handler, host: str = "127.0.0.1") -> queue.Queue[object]:
    """Serves each connection in a thread. The queue gets what `handle` returns, or its error."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family, backlog=2048)
    results: queue.Queue[object] = queue.Queue()

    def attend(peer: socket.socket) -> None:
        with peer:
            try:
                results.put(handle(peer))
            except OSError as error:
                results.put(type(error))

    def accept() -> None:
        while True:
            background(attend, listener.accept()[0])

    background(accept)
    return results


def echo(peer: socket.socket) -> bytes:
    """Returns the start of all that came, however the connection ended."""
    seen = b""
    try:
        while data := peer.recv(1 << 18):
            seen += data[:65536 - len(seen)]
            peer.sendall(data)
    except ConnectionError:
        pass
    return seen


def read_all(peer: socket.socket) -> bytes:
    return peer.makefile("rb").read()


def reset(peer: socket.socket) -> None:
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def stalled_listener(port: int) -> list[socket.socket]:
    """A listener with a full queue, which drops what else comes; and the client that fills it."""
    listener = socket.create_server(("127.0.0.1", port), backlog=0)
    return [listener, socket.create_connection(("127.0.0.1", port))]


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def name_server(*records: str) -> Path:
    """Starts dnsmasq at DNS, with no server behind it. Returns its log of queries."""
    start("dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts",
          "--bind-interfaces", "--listen-address=127.0.0.1", "--port=5353", "--local=/test/",
          "--log-queries", "--log-facility=-", *records, stderr=open("dns.log", "w"))
    until(lambda: listens(5353))
    return Path("dns.log")


def web_server(port: int, *names: str) -> None:
    """Starts nginx on the folder www, with TLS at `port` under the certificate cert.pem."""
    run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
        "-subj", "/CN=test", "-addext", "subjectAltName=" + ",".join(f"DNS:{n}" for n in names),
        "-keyout", "cert.key", "-out", "cert.pem", stderr=subprocess.DEVNULL)
    Path("www").mkdir(exist_ok=True)
    Path("www/hello").write_text("hello\n")
    folders = "".join(f"{kind}_temp_path temp;"
                      for kind in ("client_body", "fastcgi", "proxy", "scgi", "uwsgi"))
    Path("nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; events {{}}
        http {{ {folders} access_log access.log; types {{ text/html html; }}
            server {{ listen 127.0.0.1:{port} ssl http2; root www;
                ssl_certificate cert.pem; ssl_certificate_key cert.key; }} }}""")
    start("nginx", "-p", os.getcwd(), "-c", "nginx.conf", "-e", "stderr")
    until(lambda: listens(port))


class Screen:
    """A command on a terminal of its own, and the person who sits at it."""

    def __init__(self, *command: str) -> None:
        self.master, slave = os.openpty()
        self.process = start("setsid", "--ctty", *command, stdin=slave, stdout=slave, stderr=slave)
        self.text = ""
        os.close(slave)

    def read(self, last: str) -> str:
        """What has appeared since the previous read, up to `last`."""
        while last not in self.text:
            assert select.select([self.master], [], [], PATIENCE)[0], (last, self.text)
            try:
                self.text += os.read(self.master, 65536).decode()
            except OSError:
                raise AssertionError(f"{last!r} is not in {self.text!r}") from None
        shown, _, self.text = self.text.partition(last)
        return shown

    def type(self, keys: str) -> None:
        os.write(self.master, keys.encode())
