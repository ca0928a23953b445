"""Look-ups, datagrams, the check of server names, and the host's proxy."""

import base64
import http.server
import json
import os
import random
import socket
import time
from pathlib import Path

from kit import (PATIENCE, background, echo, guest, listens, name_server, python, run, runsbx, same,
                 serve, site, start, until, web_server)


def test_only_allowed_names_reach_the_resolver() -> None:
    log = name_server("--address=/good.test/127.0.0.1", "--address=/secret.test/127.0.0.1")
    serve(7, echo)
    flags = ["--allow-net", "*.good.test,absent.test,127.0.0.1:7", "--deny-net", "x.good.test"]
    same(guest(flags, """
        for name in "secret.test", "good.test", "x.good.test", "absent.test", "A.b.Good.Test.":
            show(talk, name, 7, b"hello")
        print(socket.gethostbyname("a.b.good.test"), socket.gethostbyname("c.good.test"))
        found = socket.getaddrinfo("c.good.test", 7, socket.AF_INET, flags=socket.AI_ADDRCONFIG)
        print(found[0][4])
        """), ["no such name"] * 4 + ["b'hello'", "198.18.0.2 198.18.0.3", "('198.18.0.3', 7)"])
    asked = {line.split("] ")[-1].split()[0] for line in log.read_text().splitlines()
             if "query[" in line}
    same(asked, {"absent.test", "a.b.good.test", "c.good.test"})


def test_address_is_checked_after_resolution() -> None:
    name_server("--host-record=four.test,127.0.0.1", "--host-record=six.test,::1",
                "--host-record=mapped.test,::ffff:127.0.0.1", "--host-record=zero.test,0.0.0.0")
    reached = [serve(7, echo), serve(7, echo, "::1")]
    source = "for name in 'four', 'six', 'mapped', 'zero': show(talk, name + '.test', 7, b'in')"
    for flags in ["--allow-net", "*.test"], ["--allow-egress"]:
        same(guest(flags, source), ["EACCES"] * 4)
    assert all(server.empty() for server in reached)
    same(guest(["--allow-net", "*.test", "--allow-net", "127.0.0.1"], source),
         ["b'in'", "EACCES", "b'in'", "EACCES"])


def test_explain_agrees_about_names_below_localhost() -> None:
    serve(7, echo)
    for flags, status, result in ((["--allow-egress"], 1, "ECONNREFUSED"),
                                  (["--allow-net", "localhost:7"], 0, "b'in'"),
                                  (site("app.localhost"), 0, "b'in'")):
        run("runsbx", "explain", *flags, "net", "app.localhost:7", status=status)
        same(guest(flags, "show(talk, 'app.localhost', 7, b'in')"), [result])


def test_dead_resolver() -> None:
    same(guest(["--allow-net", "a.test"], "show(dial, 'a.test.', 7)"), ["no answer"])


def test_other_records() -> None:
    log = name_server("--srv-host=_db._tcp.good.test,db.good.test,27017", "--txt-record=no.test,x")
    script = """
        const dns = require("dns").promises;
        dns.resolveSrv("_db._tcp.Good.test").then(([found]) => console.log(found.name, found.port))
            .then(() => dns.resolveTxt("no.test")).catch(error => console.log(error.code))"""
    same(run(*runsbx("--allow-net", "*.good.test", "--"), "node", "-e", script),
         "db.good.test 27017\nENOTFOUND\n")
    assert "no.test" not in log.read_text()


def udp_echo(port: int) -> list[bytes]:
    server, heard = socket.socket(type=socket.SOCK_DGRAM), []
    server.bind(("127.0.0.1", port))

    def answer() -> None:
        while True:
            data, sender = server.recvfrom(65536)
            heard.append(data)
            server.sendto(data, sender)

    background(answer)
    return heard


def test_udp() -> None:
    heard = {port: udp_echo(port) for port in (7, 8, 443)}
    source = """
        def exchange(port, data):
            client = socket.socket(type=socket.SOCK_DGRAM)
            client.connect((sys.argv[1], port))
            client.send(data)
            answer, sender = client.recvfrom(65536)
            return answer == data and sender == client.getpeername()
        for port, data in (7, b""), (7, bytes(65507)), (8, b"x"), (9, b"x"), (443, b"x"):
            show(exchange, port, data)
        """
    wanted = ["True", "True"] + ["ECONNREFUSED"] * 3
    same(guest([*site("a.test", 7), "--allow-net", "a.test:9,a.test:443"], source, "a.test"),
         wanted)
    same(guest(["--allow-net", "127.0.0.1:7"], source, "127.0.0.1"), wanted)
    same(guest(["--allow-egress", "--add-host", "a.test=127.0.0.1"], source, "a.test"),
         ["ECONNREFUSED"] * 5)
    same([len(data) for data in heard.values()], [4, 0, 0])


def test_rule_for_a_block_does_not_open_dns() -> None:
    heard = udp_echo(53)
    source = r"""
        client = socket.socket(type=socket.SOCK_DGRAM)
        client.sendto(b"id\1\0\0\1\0\0\0\0\0\0\4leak\4test\0\0\1\0\1", ("127.0.0.1", 53))
        print(client.recv(512)[3])
        """
    same((guest(["--allow-net", "127.0.0.0/8"], source), len(heard)), (["131"], 0))
    same((guest(["--allow-net", "127.0.0.0/8,127.0.0.1:53"], source), len(heard)), (["0"], 1))
    # What is no query must not open a way for the queries that follow it.
    same(guest(["--allow-net", "127.0.0.0/8"], r"""
        client = socket.socket(type=socket.SOCK_DGRAM)
        for head in b"id\1\0\0\2", b"id\1\0\0\1":
            client.sendto(head + b"\0\0\0\0\0\0\4leak\4test\0\0\1\0\1", ("127.0.0.1", 53))
        print(client.recv(512)[3])
        """), ["131"])
    same(len(heard), 1)


def test_server_name() -> None:
    web_server(443, "a.test", "b.test")

    def fetch(flags: list[str], name: str, status: int) -> str:
        return run(*runsbx(*flags, "--"), "curl", "-sS", "--cacert", "cert.pem", "--connect-to",
                   "::a.test:", f"https://{name}/hello", status=status)

    same(fetch(site("a.test"), "a.test", 0), "hello\n")
    assert "reset by peer" in fetch(site("a.test"), "b.test", 35)
    everywhere = ["--allow-egress", "--add-host", "a.test=127.0.0.1"]
    same(fetch(everywhere, "b.test", 0), "hello\n")
    assert "reset by peer" in fetch([*everywhere, "--deny-net", "b.test"], "b.test", 35)
    same(len(Path("access.log").read_text().splitlines()), 2)


def test_host_header() -> None:
    heard = serve(80, echo)
    same(guest(site("a.test"), r"""
        def request(host, target=b"/"):
            return b"GET %s HTTP/1.1\r\nHost: %s\r\n\r\n" % (target, host)
        good = request(b"A.test:80")
        print(talk("a.test", 80, good, good) == good)
        show(talk, "a.test", 80, request(b"b.test"))
        show(talk, "a.test", 80, good, request(b"b.test"))
        show(talk, "a.test", 80, request(b"a.test", b"http://b.test/"))
        show(talk, "a.test", 80, b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        show(talk, "a.test", 80, b"no newline")
        """), ["True"] + ["ECONNRESET"] * 4 + ["b'no newline'"])
    for _ in range(6):
        assert b"b.test" not in heard.get(timeout=PATIENCE)


def test_lenient_server_is_asked_for_no_other_site() -> None:
    """Python's takes the end of file for the end of a head, and headers after HTTP/0.9."""
    hosts = []

    class Site(http.server.BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            hosts.append(self.headers["Host"])

    heard = serve(80, lambda peer: Site(peer, ("127.0.0.1", 0), None))
    guest([*site("a.test"), "--report", "report"], r"""
        for request in (b"GET / HTTP/1.1\r\nHost: a.test\r\n\r\n",
                        b"GET / HTTP/1.1\r\nHost: b.test\r\n", b"GET /\r\nHost: b.test\r\n\r\n"):
            client = dial("a.test", 80)
            client.send(request)
            outcome(client.shutdown, socket.SHUT_WR)
            outcome(client.recv, 1)
        """)
    for _ in range(3):
        heard.get(timeout=PATIENCE)
    same((hosts, json.loads(Path("report").read_text())["denied"]), (["a.test"], 2))


def test_git() -> None:
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com"]
    run(*git, "init", "-q", "project")
    run(*git, "-C", "project", "commit", "-qm", "first", "--allow-empty")
    daemon = Path(run("git", "--exec-path").strip(), "git-daemon")
    start(str(daemon), "--listen=127.0.0.1", "--export-all", "--base-path=.")
    until(lambda: listens(9418))
    same(run(*runsbx(*site("git.test", 9418), "--"), "sh", "-c",
             "git clone -q git://git.test/project copy && git -C copy log --format=%s"), "first\n")


def test_proxy() -> None:
    requests = []

    def proxy(peer: socket.socket) -> None:
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            head += peer.recv(1)
        requests.append(head.decode())
        status = {b"closed.test:7": 403, b"down.test:7": 502}.get(head.split()[1], 200)
        peer.sendall(b"HTTP/1.1 %d Whatever\r\nVia: test\r\n\r\nby proxy" % status)
        echo(peer)

    name_server("--host-record=inner.test,127.0.0.1")
    serve(3128, proxy)
    serve(7, lambda peer: peer.send(b"direct"))
    variables = {"HTTPS_PROXY": "http://me:p%40ss@127.0.0.1:3128/",
                 "NO_PROXY": "x.test, .near.test"}
    flags = ["--allow-net", "*.test", "--deny-net", "no.test",
             "--add-host", "a.near.test=127.0.0.1"]
    same(guest(flags, r"""
        for name in "far", "a.near", "closed", "down", "no", "inner":
            show(lambda: dial(name + ".test", 7).recv(99))
        client = dial("far.test", 7)
        client.recv(99)
        client.send(b"GET / HTTP/1.1\r\nHost: other.example\r\n\r\n")
        show(client.recv, 99)
        print([name for name in os.environ if "proxy" in name.lower()])
        """, env=os.environ | variables),
         ["b'by proxy'", "b'direct'", "EACCES", "ECONNREFUSED", "no such name", "EACCES",
          "ECONNRESET", "[]"])
    same([head.split()[1] for head in requests],
         ["far.test:7", "closed.test:7", "down.test:7", "far.test:7"])
    assert f"Proxy-Authorization: Basic {base64.b64encode(b'me:p@ss').decode()}\r\n" in requests[0]

    complaint = run(*runsbx(*flags, "--"), "true", status=125,
                    env=os.environ | {"https_proxy": "socks5://me:hunter2@127.0.0.1"})
    assert "HTTPS_PROXY is not of the form" in complaint and "hunter2" not in complaint


def test_search_domains() -> None:
    """As in a cluster, where every name is first tried with each search domain."""
    Path("resolv.conf").write_text("nameserver 127.0.0.1\nsearch corp.test\noptions ndots:5\n")
    name_server("--host-record=a.test,127.0.0.1", "--host-record=db.corp.test,127.0.0.1")
    serve(7, echo)
    same(guest(["--allow-net", "a.test,db,127.0.0.1", "--report", "report"],
               "for name in 'a.test', 'db': show(talk, name, 7, b'in')"), ["b'in'"] * 2)
    same(json.loads(Path("report").read_text())["denied"], 0)
    process = start(*runsbx("--ask-net", "--"), *python("dial('a.test', 7)"))
    assert " a.test:7 " in until(lambda: run("runsbx", "approvals"))
    process.terminate()


def test_checked_upload_arrives_whole() -> None:
    """Against a server that is slow to read, and then with a request for another site after it."""
    body = random.Random(1).randbytes(8 << 20)
    request = b"PUT / HTTP/1.1\r\nHost: a.test\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
    Path("request").write_bytes(request)

    def receive(peer: socket.socket) -> bytes:
        pieces = []
        while sum(map(len, pieces)) < len(request):
            pieces.append(peer.recv(1 << 16))
            time.sleep(0.001)
        peer.send(b"thanks")
        return b"".join(pieces) + echo(peer)

    heard = serve(80, receive)
    same(guest(site("a.test"), r"""
        show(talk, "a.test", 80, open("request", "rb").read(),
             b"GET / HTTP/1.1\r\nHost: b.test\r\n\r\n")"""), ["ECONNRESET"])
    assert heard.get(timeout=PATIENCE) == request


def test_show_denied() -> None:
    name_server("--address=/a.test/127.0.0.1")
    for flags, line, frame in (
        (["--allow-net", "b.test"], "a.test (no rule names it); --allow-net a.test would allow it",
         "getaddrinfo"),
        (["--allow-net", "b.test", "--deny-net", "a.test"], "a.test (--deny-net a.test)",
         "getaddrinfo"),
        (site("a.test", 8), "a.test:7 (no rule names it); --allow-net a.test:7 would allow it",
         "connect"),
    ):
        client = python("outcome(dial, 'a.test', 7); outcome(dial, 'a.test', 7)")
        run("sh", "-c", 'exec "$@" 2>told', "-", *runsbx(*flags, "--show-denied", "--"), *client)
        told = Path("told").read_text()
        same([part.split("\n")[0] for part in told.split(" was denied ")[1:]], [line])
        assert frame in told, told
