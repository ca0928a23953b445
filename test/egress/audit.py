"""The relay's records in the audit log."""

import json
import socket
from pathlib import Path

from kit import echo, finish, guest, python, run, runsbx, same, serve, site, start, until

AUDIT = ["--audit", "log"]


def events(event: str, *keys: str) -> list[tuple[object, ...]]:
    records = [json.loads(line) for line in Path("log").read_text().splitlines()]
    return [tuple(record.get(key) for key in keys) for record in records
            if record["event"] == event]


def test_verdicts_and_bytes() -> None:
    serve(7, echo)
    server = socket.socket(type=socket.SOCK_DGRAM)
    server.bind(("127.0.0.1", 9))
    flags = [*site("a.test", 7), *site("unused.test"), "--allow-net", "127.0.0.1:9"]
    allowed = """
        with dial("a.test", 7) as client:
            for _ in range(30):
                client.sendall(b"\\0" * 100000)
                client.recv(100000, socket.MSG_WAITALL)
        socket.socket(type=socket.SOCK_DGRAM).sendto(b"12345", ("127.0.0.1", 9))
        """
    same(guest([*AUDIT, *flags], allowed + """
        show(dial, "a.test", 8)
        show(dial, "b.test", 7)
        """), ["EACCES", "no such name"])
    same(events("connection", "host", "port", "protocol", "verdict", "job"),
         [("a.test", 7, "tcp", "allow", 1), (None, 9, "udp", "allow", 1),
          ("a.test", 8, "tcp", "deny", 1)])
    same(set(events("connection", "pid")), set(events("exec", "pid")))
    same(events("close", "connection", "sent", "received"), [(1, 3000000, 3000000), (2, 5, 0)])
    same(set(events("lookup", "host", "verdict")), {("a.test", "allow"), ("b.test", "deny")})
    assert "a.test:7  3000000 bytes sent, 3000000 received" in run("runsbx", "audit", "show", "log")

    policy = run("runsbx", "audit", "policy", "log").splitlines()[2:]
    same([line for line in policy if line.startswith("allow")],
         ["allow-net = a.test:7", "allow-net = 127.0.0.1:9"])
    narrowed = ["--" + line.replace(" = ", "=") for line in policy if line[0] != "#"]
    same(guest(narrowed, allowed + 'show(dial, "unused.test", 7)'), ["EACCES"])


def test_approvals() -> None:
    serve(7, echo)
    process = start(*runsbx(*AUDIT, "--ask-net", "--add-host", "a.test=127.0.0.1", "--"),
                    *python('for _ in 1, 2: show(talk, "a.test", 7, b"in")'))
    for words in ["deny"], ["approve", "--always"]:
        [request] = until(lambda: json.loads(run("runsbx", "approvals", "--json")))
        run("runsbx", *words, request["request"])
    same(finish(process).split(), ["EACCES", "b'in'"])
    same(events("approval", "host", "answer", "always"),
         [("a.test", "deny", None), ("a.test", "allow", True)])
    same(events("connection", "verdict"), [("deny",), ("allow",)])


def test_published_port() -> None:
    process = start(*runsbx(*AUDIT, "-p", "8080:8000", "--"), *python("""
        listener = socket.create_server(("127.0.0.1", 8000))
        print("up", flush=True)
        peer = listener.accept()[0]
        peer.sendall(peer.recv(2) * 3)
        """))
    same(process.stdout.readline(), "up\n")
    with socket.create_connection(("127.0.0.1", 8080)) as client:
        client.sendall(b"ab")
        same(client.makefile("rb").read(), b"ababab")
    finish(process)
    same(events("incoming", "port") + events("close", "sent", "received"), [(8000,), (6, 2)])
