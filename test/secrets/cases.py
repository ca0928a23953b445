"""Secrets and identity, with real clients against real servers.

Usage: RUNSBX=PROGRAM cases.py CASE, in an empty folder. test/e2e/secrets.c lists the cases.
"""

import base64
import contextlib
import gzip
import hashlib
import json
import os
import random
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

from world import (STARS, VALUE, Authority, Handler, Server, child_named, environment, equal,
                   isolate, network, private_pem, running, runsbx, sandboxed, skip, words)

ISOLATED = isolate()
CA = Authority()
CERTIFICATE = CA.issue("server.pem")
CURL = 'curl -sS -H "Authorization: $TOKEN"'


def secret(server: Server, source: str = "") -> list[str]:
    return [f"--secret=TOKEN{source}@{server.host}"]


def clients_need_no_set_up() -> None:
    server = Server(CERTIFICATE)
    output = sandboxed(secret(server), f"""
        {CURL} --http2 {server.url} {server.url}
        /usr/bin/python3 -c 'import os, ssl, urllib.request as web
strict = ssl.create_default_context()
strict.verify_flags |= ssl.VERIFY_X509_STRICT
request = web.Request("{server.url}", headers={{"Authorization": os.environ["TOKEN"]}})
print(web.urlopen(request, context=strict).read().decode(), end="")'
        node -e 'fetch("{server.url}", {{headers: {{Authorization: process.env.TOKEN}}}})
            .then(reply => reply.text()).then(text => process.stdout.write(text))'
        printf 'GET / HTTP/1.0\\r\\nHost: api.test\\r\\nAuthorization: %s\\r\\n\\r\\n' "$TOKEN" |
            openssl s_client -quiet -tls1_2 -verify_return_error -connect {server.host} | tail -n 1
    """)
    equal(output, f"{STARS}\n" * 5)
    equal(server.authorizations(), [VALUE] * 5)
    assert server.requests[0] is server.requests[1], "curl's connection was not kept alive"


def npm_trusts_it_despite_its_own_bundle() -> None:
    server = Server(CERTIFICATE, lambda request: request.reply(b'{"username": "me"}'))
    equal(sandboxed(secret(server), f"""
        printf '%s\\n' cafile=$PWD/ca.pem "//{server.host}/:_authToken=$TOKEN" >~/.npmrc.test
        npm whoami --userconfig ~/.npmrc.test --registry {server.url} --fetch-retries 0 \\
            --no-update-notifier
    """), "me\n")
    equal(server.authorizations(), [f"Bearer {VALUE}"])


def uses_are_audited_without_values() -> None:
    server = Server(CERTIFICATE)
    flags = [*secret(server), f"--secret=SPARE=cmd:echo made-up-spare@{server.host}",
             "--audit=log", "--audit-io=1M", "--label=call=7"]
    sandboxed(flags, f"curl -sS {server.url}; {CURL} {server.url}?made-up-query")
    text = Path("log").read_text()
    assert VALUE not in text and "made-up-spare" not in text, text
    records = [json.loads(line) for line in text.splitlines()]
    [use] = [record for record in records if record["event"] == "secret"]
    equal((use["name"], use["host"], use["method"], use["target"], use["labels"]),
          ("TOKEN", "api.test", "GET", "/", {"call": "7"}))
    [close] = [record for record in records
               if record["event"] == "close" and record["connection"] == use["connection"]]
    assert close["sent"] > len(VALUE) and close["received"] > len(VALUE), close
    assert f"TOKEN to {server.host}" in runsbx("audit", "show", "log")
    assert f"\nsecret = TOKEN@{server.host}\n" in runsbx("audit", "policy", "log")


def other_hosts_are_not_touched() -> None:
    server = Server(CERTIFICATE)
    other = f"other.test:{server.port}"
    output = sandboxed([*secret(server), f"--allow-net={other}", "--report=report"], f"""
        echo "$TOKEN"
        {CURL} https://{other}
        for host in {other} {server.host}; do
            openssl s_client -connect $host </dev/null 2>/dev/null |
                grep -o '^issuer=O *= *[a-zA-Z]*'
        done
        {CURL} -H 'Host: other.test' -o /dev/null -w '%{{http_code}}\\n' {server.url}
        openssl s_client -connect {server.host} -servername other.test </dev/null >/dev/null ||
            echo refused
    """).replace(" ", "").splitlines()
    assert re.fullmatch("runsbx-secret-[0-9a-f]{32}", output[0]), output
    equal(output[1:], [output[0], "issuer=O=Test", "issuer=O=runsbx", "421", "refused"])
    equal(server.authorizations(), output[:1])
    equal(json.loads(Path("report").read_text())["denied"], 2)


def each_host_gets_its_own() -> None:
    server = Server(CERTIFICATE)
    port = server.port
    flags = [f"--secret=TOKEN@*.api.test:{port}",
             f"--secret=KEY@other.test:{port}, localhost:{port}"]
    names = ["eu.api.test", "other.test", "localhost"]
    script = "".join(f'curl -sS -H "Authorization: $TOKEN $KEY" https://{name}:{port};'
                     for name in names)
    sandboxed(flags, script, KEY="second-made-up")
    sandboxed([f"--secret=TOKEN@127.0.0.1:{port}"], f"{CURL} https://127.0.0.1:{port}")
    equal([re.sub("runsbx-secret-.{32}", "-", text) for text in server.authorizations()],
          [f"{VALUE} -", "- second-made-up", "- second-made-up", VALUE])


def the_authority_is_constrained() -> None:
    from cryptography import x509

    pem = runsbx(*network(ca=False), "--secret=TOKEN@api.test", "--", "cat", "/dev/runsbx/ca.pem")
    extensions = x509.load_pem_x509_certificate(pem.encode()).extensions
    constraints = extensions.get_extension_for_class(x509.NameConstraints)
    assert constraints.critical
    equal(constraints.value.permitted_subtrees, [x509.DNSName("api.test")])
    equal([str(block.value) for block in constraints.value.excluded_subtrees],
          ["0.0.0.0/0", "::/0"])
    bundle = sandboxed(["--secret=TOKEN@api.test"], 'cat "$SSL_CERT_FILE"')
    assert pem not in bundle, "two sandboxes share an authority"
    assert bundle.endswith(Path("/etc/ssl/certs/ca-certificates.crt").read_text())
    assert "PRIVATE KEY" not in bundle


def the_real_server_is_verified() -> None:
    for certificate, ca, cause in [(CERTIFICATE, False, "--ca-file"),
                                   (CA.issue("wrong.pem", ["other.test"]), True, "mismatch"),
                                   (CA.issue("old.pem", days=-1), True, "expired"),
                                   (None, True, "TLS with api.test failed")]:
        server = Server(certificate)
        output = runsbx(*network(ca), *secret(server), "--", "sh", "-c",
                        f"{CURL} -w '%{{http_code}}' https://{server.host}")
        assert cause in output and output.endswith("502"), output
        assert not server.seen
    server = Server(CERTIFICATE)
    runsbx(*network(ca=False), *secret(server), "--", "sh", "-c", f"{CURL} {server.url}",
           SSL_CERT_FILE="ca.pem")
    equal(server.authorizations(), [VALUE])


def plain_http_needs_its_port_named() -> None:
    server = Server(None)
    for rule, carried in [(server.host, True), ("api.test", False),
                          (f"127.0.0.1:{server.port}", False), (f"*:{server.port}", False)]:
        sandboxed([*secret(server), f"--allow-net={rule}"], f"{CURL} {server.url}")
        equal(server.authorizations()[-1] == VALUE, carried)


def port_443_is_implied_and_never_plain() -> None:
    if not ISOLATED:
        skip("port 443 needs a network namespace")
    server, elsewhere = Server(None, port=443), Server(CERTIFICATE)
    flags = ["--secret=TOKEN@api.test"]
    sandboxed([*flags, "--allow-net=api.test:443"], f"{CURL} {server.url}")
    sandboxed(flags, f"{CURL} {server.url}; ! {CURL} {elsewhere.url}")
    equal([text[:14] for text in server.authorizations()], ["runsbx-secret-"] * 2)
    assert not elsewhere.seen


def other_protocols_pass() -> None:
    def serve(listener: socket.socket) -> None:
        for greeting in b"220 hello\n", b"":
            with listener.accept()[0] as peer:
                peer.sendall(greeting)
                peer.sendall(peer.recv(99))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, args=[listener], daemon=True).start()
        port = listener.getsockname()[1]
        equal(sandboxed(["--secret=TOKEN@api.test", f"--allow-net=api.test:{port}"], f"""
            exec 3<>/dev/tcp/api.test/{port}; head -n 1 <&3; echo QUIT >&3; cat <&3
            exec 3<>/dev/tcp/api.test/{port}; echo SSH-2.0-x >&3; cat <&3
        """), "220 hello\nQUIT\nSSH-2.0-x\n")


def git_clones_and_pushes() -> None:
    basic = "Basic " + base64.b64encode(f"me:{VALUE}".encode()).decode()

    def backend(request: Handler) -> None:
        body = b"".join(request.body())
        if request.headers["Authorization"] != basic:
            return request.reply(b"", 401, WWW_Authenticate="Basic")
        path, _, query = request.path.partition("?")
        answer = subprocess.check_output(["git", "http-backend"], input=body, env=environment(
            GIT_PROJECT_ROOT=".", GIT_HTTP_EXPORT_ALL="1", REMOTE_USER="me", PATH_INFO=path,
            QUERY_STRING=query, REQUEST_METHOD=request.command,
            CONTENT_TYPE=request.headers["Content-Type"] or ""))
        head, _, output = answer.partition(b"\r\n\r\n")
        request.reply(output, **dict(line.split(": ") for line in head.decode().splitlines()))

    def git(*arguments: str) -> str:
        return subprocess.check_output(["git", *arguments], env=environment(), text=True)

    git("init", "-q", "--bare", "-b", "main", "r.git")
    server = Server(CERTIFICATE, backend)
    commit = sandboxed(secret(server), f"""
        git clone -q "https://me:$TOKEN@{server.host}/r.git" one && cd one
        head -c 2M /dev/urandom >large && git add large
        git -c user.name=A -c user.email=a@a.test commit -qm large && git push -q origin HEAD:main
        git clone -q "$(git remote get-url origin)" ../two && cmp large ../two/large
        git rev-parse HEAD
    """)
    equal(git("-C", "r.git", "rev-parse", "main"), commit)
    assert any(headers["Transfer-Encoding"] == "chunked" for headers in server.seen)


def nginx_serves_large_ranged_and_compressed_files() -> None:
    noise = random.Random(1).randbytes(1 << 20)
    content = noise + VALUE.encode() + noise * 15 + VALUE.encode()
    masked = content.replace(VALUE.encode(), STARS.encode())
    Path("large").write_bytes(content)
    Path("packed.gz").write_bytes(gzip.compress(f"<{VALUE}>\n".encode()))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        host = f"api.test:{listener.getsockname()[1]}"
        temporary = "".join(f"{kind}_temp_path .;" for kind in
                            ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"])
        Path("nginx.conf").write_text(f"""
            daemon off; {"" if os.geteuid() else "user root;"} pid pid; events {{}}
            http {{ access_log off; {temporary} gzip on; gzip_types *; gzip_min_length 1;
                server {{ listen 127.0.0.1:{listener.getsockname()[1]} ssl http2; root .;
                    ssl_certificate {CERTIFICATE}; ssl_certificate_key {CERTIFICATE};
                    if ($http_authorization != "{VALUE}") {{ return 401; }}
                    location /packed {{ gzip_static always; }}
                    location /echo {{ add_header Echo $http_authorization;
                                      return 200 "$http_authorization\\n"; }} }} }}""")
        # nginx takes over the sockets that $NGINX lists, so there is no start to wait for.
        nginx = ["env", f"NGINX={listener.fileno()};", shutil.which("nginx") or "/usr/sbin/nginx",
                 "-p", os.getcwd(), "-c", "nginx.conf", "-e", "nginx.log"]
        listener.setblocking(False)
        with running(nginx, pass_fds=[listener.fileno()]):
            output = sandboxed([f"--secret=TOKEN@{host}"], f"""
                {CURL} https://{host}/large | sha256sum
                {CURL} -r {len(noise) + 2}-{len(noise) + 5} -w '\\n' https://{host}/large
                {CURL} -r -3 -w '\\n' https://{host}/large
                {CURL} -I https://{host}/large https://{host}/echo | grep '^Content-Length\\|^Echo'
                {CURL} --compressed https://{host}/echo https://{host}/packed
                {CURL} -Z --parallel-immediate "https://{host}/echo?[1-50]" | uniq -c
            """)
    equal(output.split(), [hashlib.sha256(masked).hexdigest(), "-", "****", "***",
                           "Content-Length:", str(len(content)), "Echo:", STARS,
                           "Content-Length:", str(len(VALUE) + 1), STARS,
                           f"<{STARS}>", "50", STARS])


def streams_flow_in_bounded_memory() -> None:
    size, heard = 96 << 20, threading.Event()

    def answer(request: Handler) -> None:
        if request.command == "PUT":
            return request.reply(b"%d\n" % sum(map(len, request.body())))
        request.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
                            b"d\r\nfirst\n%s\r\n" % VALUE[:7].encode())
        heard.wait()
        request.wfile.write(b"%x\r\n%s\n" % (len(VALUE) - 6 + size, VALUE[7:].encode()))
        request.wfile.write(bytes(size) + b"\r\n0\r\n\r\n")

    server = Server(CERTIFICATE, answer)
    script = f"""{CURL} -N {server.url} | {{ read -r a; echo "$a"; read -r a; echo "$a"; wc -c; }}
                 head -c {size} /dev/zero | {CURL} -T - {server.url}; read -r a"""
    with running(words(*network(), *secret(server), "--", "sh", "-c", script)) as process:
        equal(process.stdout.readline(), "first\n")
        status = Path(f"/proc/{child_named(process.pid, 'runsbx-relay')}/status")
        before = status.read_text()
        heard.set()
        equal([process.stdout.readline().strip() for _ in range(3)], [STARS, str(size), str(size)])
        peaks = [int(re.findall(r"VmHWM:\s*(\d+)", text)[0])
                 for text in [before, status.read_text()]]
        # A sanitizer keeps freed memory.
        sanitized = b"__asan_init" in Path(os.environ["RUNSBX"]).read_bytes()
        assert sanitized or peaks[1] - peaks[0] < 8 << 10, peaks
    equal(server.seen[1]["Expect"], "100-continue")


def chunks_do_not_confirm_a_guess() -> None:
    """The server repeats the guest's own text, and the guest watches how the relay cuts it up."""
    def answer(request: Handler) -> None:
        text = request.path.encode()
        request.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
                            b"%x\r\n%s\r\n0\r\n\r\n" % (len(text), text))

    server = Server(CERTIFICATE, answer)
    right, wrong = (sandboxed(secret(server), f"{CURL} --raw {server.url}/,{guess}")
                    for guess in [VALUE[:4], VALUE[:3] + "x"])
    equal([len(line) for line in right.split()], [len(line) for line in wrong.split()])


def pipelines_websockets_and_broken_replies() -> None:
    def answer(request: Handler) -> None:
        value = request.headers["Authorization"].encode()
        request.close_connection = request.path != "/"
        if request.path == "/socket":
            request.wfile.write(b"HTTP/1.1 101 Go\r\n\r\n")
            request.wfile.write(b"\x81%c%s" % (len(value) + 4, request.rfile.read(4) + value))
        elif request.path == "/short":
            request.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nshort!")
        else:
            request.reply(value + b"\n",
                          Connection="close" if request.close_connection else "keep-alive")

    server = Server(CERTIFICATE, answer)
    head = "HTTP/1.1\\r\\nHost: api.test\\r\\nAuthorization: $TOKEN\\r\\n"
    output = sandboxed(secret(server), f"""
        talk() {{ printf "$1" | openssl s_client -quiet -connect {server.host} 2>/dev/null; }}
        talk "GET / {head}\\r\\nGET / {head}\\r\\nGET /last {head}\\r\\n" | grep -c '^[*]'
        talk "GET /socket {head}Connection: Upgrade\\r\\nUpgrade: websocket\\r\\n\\r\\nping" |
            grep -ao 'ping.*'
        talk "POST / {head}Content-Length: 4\\r\\nTransfer-Encoding: chunked\\r\\n\\r\\n" |
            head -c 12
        echo; {CURL} {server.url}/short || echo " failed"
    """)
    equal(output, f"3\nping{STARS}\nHTTP/1.1 400\nshort! failed\n")
    equal(server.authorizations(), [VALUE] * 5)


def a_command_is_asked_again_without_stalling_others() -> None:
    def echo_all(request: Handler) -> None:
        request.reply(" ".join(server.authorizations()).encode() + b"\n")

    server, other = Server(CERTIFICATE, echo_all), Server(CERTIFICATE)
    os.mkfifo("values")
    flags = [*secret(server, "=cmd:echo $PREFIX$(cat values) | grep made"), "--secret-refresh=1ms",
             f"--secret=KEY=file:key@{other.host}"]
    Path("key").write_text("second-made-up")
    script = f"""echo ready; while read -r url; do {CURL} "$url" & done"""
    command_line = words(*network(), *flags, "--", "sh", "-c", script)
    with running(["env", "PREFIX=up-", *command_line]) as process:
        def ask(url: str) -> None:
            print(url, file=process.stdin, flush=True)

        Path("values").write_text("made-0000")
        equal(process.stdout.readline(), "ready\n")
        for value, expected in ("made-1111", 1), ("made-2222", 2), ("fails", 3):
            ask(server.url)
            with open("values", "w") as command:
                ask(other.url)
                assert process.stdout.readline().startswith("runsbx-secret-")
                command.write(value)
            equal(process.stdout.readline().split(), ["*" * 12] * expected)
    equal(server.authorizations(), ["up-made-1111", "up-made-2222", "up-made-2222"])


def a_failed_command_is_told_once_its_value_is_refused() -> None:
    server = Server(CERTIFICATE, lambda request: request.reply(b"", 401))
    flags = [*secret(server, "=cmd:mkdir once && echo made-up-once"), "--secret-refresh=1ms"]
    output = sandboxed(flags, f"{CURL} -w '%{{http_code}} ' {server.url} {server.url}")
    equal(output, "401 runsbx: the server refused the secret TOKEN, and its command failed\n502 ")


def a_command_ends_with_the_sandbox() -> None:
    server = Server(CERTIFICATE)
    os.mkfifo("held")
    source = "=cmd:mkdir once && echo made-up-once || sleep 100 >held"
    with running(words(*network(), *secret(server, source), "--secret-refresh=1ms", "--",
                       "curl", "-s", server.url)) as process, open("held") as held:
        process.kill()
        equal(held.read(), "")


def memory_of(pid: int) -> bytes:
    """Every mapping in use, but for a sanitizer's vast ones."""
    found = []
    with open(f"/proc/{pid}/mem", "rb", 0) as memory:
        for start, end, resident in re.findall(r"^(\w+)-(\w+) r.*?^Rss: *(\d+)",
                                               Path(f"/proc/{pid}/smaps").read_text(), re.M | re.S):
            size = int(end, 16) - int(start, 16)
            if int(resident) and size < 64 << 20:
                # The kernel's own pages cannot be read.
                with contextlib.suppress(OSError):
                    found.append(os.pread(memory.fileno(), size, int(start, 16)))
    return b"".join(found)


def values_stay_out_of_the_sentry_and_guests() -> None:
    if os.geteuid() != 0:
        skip("only root can read the sentry's memory")
    server = Server(CERTIFICATE)
    values = [VALUE, "made-up-in-a-file", "made-up-by-a-command"]
    Path("file").write_text(values[1])
    shutil.copy(CERTIFICATE, "key.pem")
    flags = [*secret(server), f"--secret=A=file:file@{server.host}", "--env=TOKEN",
             f"--secret=B=cmd:printf made-up-%s by-a-command@{server.host}",
             f"--identity=spiffe://a.test/job@{server.host}", "--identity-key=key.pem"]
    script = f"""curl -sS -H "Authorization: $TOKEN $A $B" {server.url}
                 cat file key.pem 2>&-; echo $$; read a"""
    with running(words(*network(), *flags, "--", "sh", "-c", script)) as process:
        equal(process.stdout.readline().split(), ["*" * len(value) for value in values])
        guest = int(process.stdout.readline())
        equal(server.authorizations(), [" ".join(values)])
        values += [Path("key.pem").read_text().splitlines()[-3],
                   server.seen[0]["X-Runsbx-Identity"][-40:]]
        relay = child_named(process.pid, "runsbx-relay")
        assert VALUE.encode() in memory_of(relay), "the search cannot find what is there"
        for pid in child_named(process.pid, "runsbx-sentry"), guest:
            memory = memory_of(pid)
            assert b"runsbx-secret-" in memory
            equal([value for value in values if value.encode() in memory], [])


def values_cannot_be_passed_in_by_mistake() -> None:
    flags = [*network(), "--secret=TOKEN@api.test"]
    Path("env").write_text(f"TOKEN={VALUE}\n")
    given = runsbx(*flags, "-e", "TOKEN", "--env-file=env", "--", "printenv", "TOKEN")
    assert given.startswith("runsbx-secret-")
    mistakes = [(["-e", "COPY", "--", "true"], "the variable COPY"),
                (["--", "echo", f"Bearer {VALUE}"], "the command holds")]
    for arguments, cause in mistakes:
        assert cause in runsbx(*flags, *arguments, status=125, COPY=f"<{VALUE}>")
    server = Server(CERTIFICATE)
    runsbx("run", "box", *network(), *secret(server), "--detach", "--idle-timeout=60")
    try:
        for arguments, cause in *mistakes, (["-e", "TOKEN", "--", "true"], "the variable TOKEN"):
            assert cause in runsbx("exec", "box", *arguments, status=125, COPY=VALUE)
        equal(runsbx("exec", "box", "--", "sh", "-c", f"{CURL} {server.url}"), STARS + "\n")
        runsbx("exec", "box", "--", "sh", "-c", 'echo "$TOKEN" >saved')
        runsbx("fork", "box", "copy", "--detach")
        runsbx("exec", "copy", "--", "sh", "-c", f"TOKEN=$(cat saved); {CURL} {server.url}")
        runsbx("delete", "copy", "--force")
    finally:
        runsbx("delete", "box", "--force")
    equal(server.authorizations(), [VALUE] * 2)


def files_are_read_as_people_save_them_and_hidden() -> None:
    server = Server(CERTIFICATE)
    forms = [f"{VALUE}\n".encode(), f" {VALUE} \r\n\r\n".encode("utf-8-sig"),
             f"{VALUE}\r\n".encode("utf-16")]
    Path("ca.pem").write_text("A comment\n" + Path("ca.pem").read_text(), "utf-16", newline="\r\n")
    os.symlink("a@b", "link")
    for form in forms:
        Path("a@b").write_bytes(form)
        sandboxed([*secret(server, "=file:link"), "--share=.", "--show=a@b"],
                  f"{CURL} {server.url}; ! cat a@b && ! cat link")
    subprocess.run(words(*network(), *secret(server, "=file:/dev/stdin"),
                         "--", "sh", "-c", f"{CURL} {server.url}"),
                   input=forms[0], env=environment(), stdout=subprocess.DEVNULL, check=True)
    equal(server.authorizations(), [VALUE] * 4)
    runsbx("explain", *secret(server, "=file:~/a@b"), "path", "a@b", status=1)


def mistakes_are_named() -> None:
    from cryptography.hazmat.primitives.asymmetric import ec

    Path("two").write_text(f"{VALUE}\nuser: me\n")
    Path("cut").write_text(Path("ca.pem").read_text()[:99])
    Path("bad").write_text(Path("ca.pem").read_text().replace("MII", "AAA", 1))
    Path("locked").write_bytes(private_pem(CA.key, b"made-up"))
    Path("odd").write_bytes(private_pem(ec.generate_private_key(ec.SECP256K1())))
    identity, token = "--identity=spiffe://a.test/job@api.test", "--secret=TOKEN@api.test"
    for *flags, cause in [
        ("--secret=TOKEN", "NAME@HOST"),
        ("--secret=TOKEN@*", "NAME@HOST"),
        ("--secret=TOKEN@127.0.0.0/8", "NAME@HOST"),
        (f"--secret=TOKEN={VALUE}@api.test", "NAME@HOST"),
        ("--secret=UNSET@api.test", "no variable UNSET"),
        (token, token, "twice"),
        ("--secret=A=file:none@api.test", "No such file"),
        ("--secret=A=file:two@api.test", "several lines"),
        ("--secret=A=cmd:true@api.test", "is empty"),
        ("--secret=A=cmd:exit 3@api.test", "status 3"),
        ("--secret=A=cmd:yes@api.test", "16 KiB"),
        ("--ca-file=two", "no certificate"),
        ("--ca-file=cut", "cut short"),
        (token, "--ca-file=bad", "damaged"),
        (identity, "--identity-key"),
        ("--identity-key=odd", "nothing to sign"),
        ("--identity=job@api.test", "spiffe://"),
        ("--identity=spiffe://a.test/../b@api.test", "spiffe://"),
        ("--identity=spiffe://a.test/b@*.api.test", "spiffe://"),
        (identity, "--identity-key=two", "no private key"),
        (identity, "--identity-key=locked", "passphrase"),
        (identity, "--identity-key=odd", "is not RSA"),
    ]:
        complaint = runsbx(*flags, "--", "true", status=125)
        assert cause in complaint and complaint.count("\n") == 1, (flags, complaint)


def trust_reaches_another_root_and_no_snapshot() -> None:
    server = Server(CERTIFICATE)
    curl = shutil.which("curl")
    libraries = re.findall(r"/\S+", subprocess.check_output(["ldd", curl], text=True))
    for path in curl, "/bin/sh", *libraries:
        os.makedirs("root" + os.path.dirname(path), exist_ok=True)
        shutil.copy(path, "root" + path)
    output = runsbx(*network(), *secret(server), "--rootfs=root", "--export-tar=changes.tar",
                    "-w/", "--", "/bin/sh", "-c",
                    f"{CURL} {server.url} >reply; read -r a <reply; echo \"$a\"")
    equal((output, server.authorizations()), (STARS + "\n", [VALUE]))
    archive = Path("changes.tar").read_bytes()
    assert STARS.encode() in archive
    assert VALUE.encode() not in archive and b"CERTIFICATE" not in archive


def restored_processes_keep_placeholders_and_trust() -> None:
    from cryptography.hazmat.primitives.asymmetric import ec, ed25519

    server = Server(CERTIFICATE)
    client = f"""import os, ssl, urllib.request as web
trusted = ssl.create_default_context(cafile="/dev/runsbx/ca.pem")
request = web.Request("{server.url}", headers={{"Authorization": os.environ["TOKEN"]}})
os.mkfifo("ask"), os.mkfifo("answer")
while open("ask").read():
    try:
        answer = web.urlopen(request, context=trusted).read().decode()
    except OSError as error:
        answer = type(error.reason).__name__
    with open("answer", "w") as pipe:
        pipe.write(answer.strip())"""

    def ask(name: str) -> str:
        return runsbx("exec", name, "sh", "-c",
                      "until test -p answer; do sleep 0.02; done; echo >ask; cat answer")

    Path("key.pem").write_bytes(private_pem(ec.generate_private_key(ec.SECP256R1())))
    Path("other.pem").write_bytes(private_pem(ed25519.Ed25519PrivateKey.generate()))
    flags = [*network(), *secret(server), "--detach", "--timeout=120"]
    try:
        runsbx("run", "a", *flags, "--ca-key=key.pem", "--", "/usr/bin/python3", "-c", client)
        equal(ask("a"), STARS)
        runsbx("fork", "a", "twin", "--memory", "--detach")
        runsbx("checkpoint", "a", "--file=saved")
        runsbx("restore", "same", "--file=saved", *flags, "--ca-key=key.pem", TOKEN="made-up-anew")
        runsbx("restore", "other", "--file=saved", *flags, "--ca-key=other.pem")
        equal([ask("twin"), ask("same"), ask("other")],
              [STARS, "*" * len("made-up-anew"), "SSLCertVerificationError"])
        runsbx("exec", "other", "sh", "-ec", f"{CURL} {server.url}; test ! -e other.pem")
        equal(server.authorizations(), [VALUE, VALUE, "made-up-anew", VALUE])
    finally:
        subprocess.run(words("delete", "--force", "a", "twin", "same", "other"),
                       env=environment(), capture_output=True)


def identity_tokens_verify() -> None:
    import jwt
    from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

    server = Server(CERTIFICATE)
    other = f"other.test:{server.port}"
    flags = [f"--identity=spiffe://a.test/ci/job@{server.host},{other}", "--identity-key=key.pem"]
    script = f"{CURL} {server.url} https://{other}"
    for algorithm, key in [("RS256", rsa.generate_private_key(65537, 2048)),
                           ("ES256", ec.generate_private_key(ec.SECP256R1())),
                           ("ES384", ec.generate_private_key(ec.SECP384R1())),
                           ("ES512", ec.generate_private_key(ec.SECP521R1())),
                           ("EdDSA", ed25519.Ed25519PrivateKey.generate())]:
        Path("key.pem").write_bytes(private_pem(key, traditional=algorithm in ("RS256", "ES384")))
        output = runsbx("run", "box", *network(), *flags, "--", "sh", "-c", script)
        for audience, header in zip(["api.test", "other.test"], server.authorizations()[-2:]):
            token = header.removeprefix("Bearer ")
            claims = jwt.decode(token, key.public_key(), [algorithm], audience=audience)
            equal((claims["sub"], claims["aud"], claims["sandbox"], claims["exp"] - claims["iat"]),
                  ("spiffe://a.test/ci/job", audience, "box", 300))
            assert abs(claims["iat"] - time.time()) < 200
            assert token.rpartition(".")[2] not in output and "***" in output
        if algorithm in ("RS256", "EdDSA"):
            jwk = json.loads(jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key()))
            jwk.pop("key_ops", None)
            digest = hashlib.sha256(json.dumps(jwk, sort_keys=True, separators=",:").encode())
            equal(jwt.get_unverified_header(token)["kid"] + "=",
                  base64.urlsafe_b64encode(digest.digest()).decode())
    equal(len(server.seen), 10)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    print("done")
