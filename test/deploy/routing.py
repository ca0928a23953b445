"""The shipped nginx.conf, in the router's pod, before stand-ins that tell what they were sent.

Replicas 0, 1 and 4 answer. Replica 2 is in DNS but dead, and there is no replica 3.
"""

import http.client
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlencode, urlsplit

import pods
from common import same
from pods import request

LIVE = {0, 1, 4}


class StandIn(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def reply(self, status, value, **headers):
        body = json.dumps(value).encode()
        self.send_response(status)
        for name, text in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, text)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        number, url = self.server.number, urlsplit(self.path)
        if "signature=" in url.query and not url.query.endswith(f"={number}"):
            return self.reply(403, {"code": 403})
        if url.path != "/v2/sandboxes":
            return self.reply(200, {"replica": number, "path": self.path})
        query = parse_qs(url.query, keep_blank_values=True)
        token = query.pop("nextToken", ["first"])[0]
        more = {"x-next-token": "a.b+c"} if token == "first" else {}
        self.reply(200, [[number, token, query]], **more)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if body.get("templateID", self.server.number) != self.server.number:
            return self.reply(404, {"code": 404})
        self.reply(201, {"replica": self.server.number})

    def do_PUT(self):
        """Goes on only once the client has seen that the last piece came through."""
        self.rfile.read(1)
        self.server.received.release()
        self.rfile.read(int(self.headers["Content-Length"]) - 1)
        self.send_response(200)
        self.send_header("Content-Length", 2)
        self.end_headers()
        for piece in b"a", b"b":
            self.wfile.write(piece)
            self.server.seen.acquire(timeout=90)

    def log_message(self, *arguments):
        pass


def start(site):
    router = pods.router(site)
    site.servers = {}
    for number in LIVE:
        server = ThreadingHTTPServer((pods.replica_address(number), 3000), StandIn)
        server.number = number
        server.received, server.seen = threading.Semaphore(0), threading.Semaphore(0)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        site.servers[number] = server
        site.stack.callback(stop, server)
    pods.start_dns(site, LIVE | {2})
    router.start().await_ready()
    return site


def stop(server):
    server.shutdown()
    server.server_close()


def answer(*arguments, **options):
    reply = request(*arguments, **options)
    return reply.status, json.loads(reply.body)


def test_by_id(site):
    for number in LIVE:
        name = f"runsbx-{number}-abc"
        for path, headers in [(f"/sandboxes/{name}", {}), (f"/v2/sandboxes/{name}/connect", {}),
                              ("/files?path=%2Fa%20b%0A", {"E2b-Sandbox-Id": name})]:
            same(answer("GET", path, headers=headers), (200, {"replica": number, "path": path}))


def test_creates_are_spread_over_the_living(site):
    same({answer("POST", "/v2/sandboxes", "{}")[1]["replica"] for _ in range(120)}, LIVE)


def test_snapshots_are_searched_for(site):
    for number in [*LIVE] * 10:
        same(answer("POST", "/v2/sandboxes", json.dumps({"templateID": number})),
             (201, {"replica": number}))


def test_signed_links_are_searched_for(site):
    for number in [*LIVE] * 10:
        path = f"/files?path=a%20b&signature={number}"
        same(answer("GET", path), (200, {"replica": number, "path": path}))


def test_listing_leads_through_all(site):
    pages, token = [], {}
    for _ in range(2 * len(LIVE) + 1):
        reply = request("GET", "/v2/sandboxes?" + urlencode({"state": "x y", **token, "limit": 1}))
        pages += json.loads(reply.body)
        token = {"nextToken": reply.headers["x-next-token"]}
    same(token, {"nextToken": None})
    same(pages, [[number, own, {"state": ["x y"], "limit": ["1"]}]
                 for number in sorted(LIVE) for own in ("first", "a.b+c")])


def test_nothing_is_held_back(site):
    server, size = site.servers[1], 32 << 20
    connection = http.client.HTTPConnection(*pods.ROUTER, timeout=60)
    connection.request("PUT", "/files", b"x",
                       {"E2b-Sandbox-Id": "runsbx-1-abc", "Content-Length": size})
    assert server.received.acquire(timeout=60), "the start of the upload did not come"
    connection.send(bytes(size - 1))
    reply = connection.getresponse()
    for piece in b"a", b"b":
        same(reply.read(1), piece)
        server.seen.release()


def test_refusals_are_json(site):
    for status, method, path, headers in [
            (502, "GET", "/sandboxes/runsbx-2-abc", {}),
            (502, "GET", "/health", {"E2b-Sandbox-Id": "runsbx-3-abc"}),
            (413, "POST", "/v2/sandboxes", {"Content-Length": 5 << 20}),
            (413, "POST", "/files?signature=1", {"Content-Length": 33 << 20}),
            (404, "GET", "/metrics", {})]:
        got, body = answer(method, path, headers=headers)
        same((got, body["code"]), (status, status))


def test_hostile_ids_name_no_host(site):
    """Every name here, and whatever a fault could make of it, leads to this test's own servers."""
    for name in ["trap.test", "127.0.0.99", "runsbx-0.trap.test-abc", "runsbx-0@trap.test:1-abc",
                 "runsbx-0:81/-abc", "runsbx-0-abc.trap.test#", "runsbx-0%2etrap-abc", "runsbx--1-",
                 "runsbx-" + "1" * 300 + "-abc", "unix:/trap:", "runsbx-$host-abc", "runsbx-0%0a-"]:
        for path, headers in [(f"/sandboxes/{name}", {}), ("/health", {"E2b-Sandbox-Id": name}),
                              (f"/v2/sandboxes?nextToken={name}.", {}),
                              (f"http://trap.test/sandboxes/{name}", {}),
                              (f"/v2/sandboxes%0a?{name}", {"Host": "trap.test"})]:
            same((path, request("GET", path, headers=headers).status), (path, 200))
    asked = set(re.findall(r"query\[\w+\] (\S+)", site.log("dns").read_text()))
    assert f"runsbx-0.runsbx.{pods.DOMAIN}" in asked
    same([name for name in asked
          if not re.fullmatch(rf"(runsbx-\d+\.runsbx|runsbx|runsbx-ready)\.{pods.DOMAIN}", name)],
         [])


def test_no_replica_is_not_an_empty_list(site):
    for server in site.servers.values():
        stop(server)
    same(answer("GET", "/v2/sandboxes")[0], 502)
    same(answer("POST", "/v2/sandboxes", "{}")[0], 502)
