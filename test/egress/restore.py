"""Traffic that crosses the boundary, in a sandbox that was saved and in one that was restored."""

import select
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from kit import (PATIENCE, background, echo, python, read_all, run, runsbx, same, serve, site,
                 stalled_listener, until)

REST = """
        import time
        def rest():
            open("resting", "w").close()
            while not os.path.exists("go"):
                time.sleep(0.01)
"""


def inside(name: str, script: str, *arguments: str) -> str:
    return run("runsbx", "exec", name, "--", "sh", "-c", script, "sh", *arguments)


@contextmanager
def sandbox(verb: str, name: str, *flags: str) -> Iterator[None]:
    run(*runsbx(verb, name, *flags, "--detach"))
    try:
        yield
    finally:
        subprocess.run(["runsbx", "delete", "--force", name], capture_output=True)


def settle(name: str, source: str) -> None:
    """Starts a script, and waits until it calls rest()."""
    inside(name, '("$@"; : >ended) >log 2>&1 </dev/null &', *python(REST + source))
    until(lambda: inside(name, "ls resting ended 2>&- || :"))


def save(name: str) -> None:
    run("runsbx", "checkpoint", name, "--file", "saved", "--leave-running")


def wake(name: str) -> list[str]:
    return inside(name, ": >go; until [ -e ended ]; do sleep 0.02; done; cat log").splitlines()


def udp_echo(server: socket.socket) -> None:
    while True:
        server.sendto(*server.recvfrom(100))


def test_outward() -> None:
    serve(7, echo)
    serve(13, lambda peer: peer.sendall(b"whole"))
    stalled = stalled_listener(9)
    udp = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    udp.bind(("127.0.0.1", 7))
    background(udp_echo, udp)
    flags = site("a.test")
    with sandbox("run", "a", *flags):
        settle("a", """
        live, ended, pending = dial("a.test", 7), dial("a.test", 13), socket.socket()
        live.sendall(b"unread")
        select.select([live], [], [])
        poll = select.poll()
        poll.register(ended, select.POLLRDHUP)
        poll.poll()
        pending.setblocking(False)
        pending.connect_ex(("a.test", 9))
        udp = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        udp.connect(("a.test", 7))
        udp.send(b"before")
        select.select([udp], [], [])
        rest()
        live.setblocking(False)
        for client in live, live, ended, ended:
            show(client.recv, 100)
        print(errno.errorcode.get(pending.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)))
        udp.send(b"after")
        print(udp.recv(100), udp.recv(100))
        show(talk, "a.test", 7, b"new")
        """)
        save("a")
        rest = ["b'before' b'after'", "b'new'"]
        same(wake("a"), ["b'unread'", "EAGAIN", "b'whole'", "b''", "None", *rest])
    with sandbox("restore", "b", "--file", "saved", *flags):
        same(wake("b"), ["b'unread'", "ECONNRESET", "b'whole'", "b''", "ECONNRESET", *rest])
    del stalled


def test_published_port() -> None:
    with sandbox("run", "a", "-p", "80:3000"):
        settle("a", """
        listener = socket.create_server(("0.0.0.0", 3000))
        open("resting", "w").close()
        accepted = listener.accept()[0]
        select.select([listener], [], [])
        accepted.sendall(b"both")
        rest()
        show(accepted.recv, 100)
        show(listener.accept()[0].recv, 100)
        listener.accept()[0].sendall(b"new")
        """)
        clients = [socket.create_connection(("127.0.0.1", 80)) for _ in range(2)]
        same(select.select(clients, [], [], PATIENCE)[0][0].recv(100), b"both")
        save("a")
    with sandbox("restore", "b", "--file", "saved", "-p", "81:3000"):
        client = socket.create_connection(("127.0.0.1", 81))
        same(wake("b"), ["ECONNRESET"] * 2)
        same(read_all(client), b"new")


def test_stand_ins() -> None:
    serve(7, echo)
    with sandbox("run", "a", *site("a.test"), *site("b.test")):
        settle("a", """
        known = [socket.gethostbyname(name) for name in ("a.test", "b.test")]
        rest()
        print(socket.gethostbyname("c.test") in known, socket.gethostbyname("b.test") == known[1])
        for address in known:
            show(talk, address, 7, b"in")
        """)
        save("a")
    # They last through a sandbox that has no relay.
    run("runsbx", "restore", "closed", "--file", "saved", "--detach")
    run("runsbx", "checkpoint", "closed", "--file", "saved")
    with sandbox("restore", "b", "--file", "saved", *site("b.test"), *site("c.test")):
        same(wake("b"), ["False True", "EACCES", "b'in'"])
