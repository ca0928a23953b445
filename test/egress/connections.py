"""TCP through the relay. Where it can, a case runs on plain Linux too, and must say the same."""

import hashlib
import json
import os
import queue
import random
import resource
import signal
import socket
import subprocess
from pathlib import Path

from kit import (PATIENCE, echo, finish, guest, python, read_all, reset, run, runsbx, same, serve,
                 site, stalled_listener, start, until)


def as_on_linux(source: str, wanted: list[str]) -> None:
    same(run(*python(source, "127.0.0.1")).splitlines(), wanted)
    same(guest(site("a.test"), source, "a.test"), wanted)


def test_refused() -> None:
    as_on_linux("""
        show(dial, sys.argv[1], 7)
        client = socket.socket()
        client.setblocking(False)
        show(client.connect, (sys.argv[1], 7))
        poll = select.poll()
        poll.register(client, select.POLLOUT)
        print(bool(poll.poll()[0][1] & select.POLLERR))
        print(errno.errorcode[client.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)])
        """, ["ECONNREFUSED", "EINPROGRESS", "True", "ECONNREFUSED"])


def test_socket_is_used_again() -> None:
    serve(8, echo)
    as_on_linux("""
        client = socket.socket()
        show(client.connect, (sys.argv[1], 7))
        show(client.connect, (sys.argv[1], 8))
        show(client.connect, (sys.argv[1], 8))
        client.send(b"again")
        print(client.recv(9), client.getpeername() == (socket.gethostbyname(sys.argv[1]), 8))
        """, ["ECONNREFUSED", "None", "EISCONN", "b'again' True"])


def test_slow_server() -> None:
    """A connect that waits looks so, can be interrupted or dropped, and holds up no other."""
    kept = stalled_listener(7)
    serve(8, echo)
    as_on_linux("""
        import signal
        slow = socket.socket()
        slow.setblocking(False)
        show(slow.connect, (sys.argv[1], 7))
        show(talk, sys.argv[1], 8, b"meanwhile")
        print(select.select([slow], [slow], [], 0)[:2])
        show(slow.connect, (sys.argv[1], 7))
        show(slow.getpeername)
        slow.close()

        def interrupt(*_):
            raise OSError(errno.EINTR, "")
        signal.signal(signal.SIGALRM, interrupt)
        show(lambda: (signal.setitimer(signal.ITIMER_REAL, 0.05), dial(sys.argv[1], 7)))
        """, ["EINPROGRESS", "b'meanwhile'", "([], [])", "EALREADY", "ENOTCONN", "EINTR"])
    kept[0].close()


def test_dead_server() -> None:
    kept = stalled_listener(7)
    # This namespace's own setting: give up after the first retry.
    Path("/proc/sys/net/ipv4/tcp_syn_retries").write_text("1")
    same(guest(site("a.test"), """
        client = socket.socket()
        client.setblocking(False)
        show(client.connect, ("a.test", 7))
        show(dial, "a.test", 7)
        select.select([], [client], [])
        print(errno.errorcode[client.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)])
        """), ["EINPROGRESS", "ETIMEDOUT", "ETIMEDOUT"])
    kept[0].close()


def test_reset() -> None:
    serve(7, lambda peer: (peer.recv(9), reset(peer)))
    serve(8, lambda peer: (peer.recv(9), peer.send(b"last words"), peer.recv(9), reset(peer)))
    serve(9, lambda peer: (peer.recv(9), peer.send(b"bye")))
    serve(10, reset)
    as_on_linux("""
        show(talk, sys.argv[1], 7, b"one")
        show(talk, sys.argv[1], 8, b"one", b"two")
        client = dial(sys.argv[1], 9)
        client.send(b"one")
        print(client.recv(9), client.recv(9))
        show(lambda: dial(sys.argv[1], 10).recv(9))
        show(lambda: socket.create_connection((sys.argv[1], 10), timeout=20).recv(9))
        client = dial(sys.argv[1], 7)
        client.send(b"one")
        select.select([client], [], [])
        show(client.send, b"two")
        show(client.send, b"three")
        """, ["ECONNRESET", "ECONNRESET", "b'bye' b''"] + ["ECONNRESET"] * 3 + ["EPIPE"])


def test_half_close() -> None:
    serve(7, lambda peer: peer.sendall(read_all(peer).upper()))
    heard = serve(8, lambda peer: (peer.shutdown(socket.SHUT_WR), read_all(peer))[1])
    as_on_linux("""
        client = dial(sys.argv[1], 7)
        client.sendall(b"shout")
        client.shutdown(socket.SHUT_WR)
        print(client.makefile("rb").read())
        client = dial(sys.argv[1], 8)
        print(client.recv(9))
        client.sendall(b"still here")
        """, ["b'SHOUT'", "b''"])
    same([heard.get(timeout=PATIENCE) for _ in range(2)], [b"still here"] * 2)


def test_write_after_the_end_leaves_it_an_end() -> None:
    serve(7, lambda peer: peer.send(b"bye"))
    as_on_linux("""
        client = dial(sys.argv[1], 7)
        poll = select.poll()
        poll.register(client, select.POLLRDHUP)
        poll.poll()
        client.send(b"too late")
        poll.register(client, 0)
        poll.poll()
        print(client.recv(9), client.recv(9))
        """, ["b'bye' b''"])


def test_urgent_data_holds_nothing_up() -> None:
    serve(7, echo)
    same(guest(site("a.test"), """
        client = dial("a.test", 7)
        for flags in 0, socket.MSG_OOB, 0, socket.MSG_OOB:
            outcome(client.send, b"ab", flags)
        client.send(b"end")
        client.shutdown(socket.SHUT_WR)
        print(client.makefile("rb").read()[-3:])
        """), ["b'end'"])


def test_data_arrives_whole() -> None:
    """Writes of every size, by send() and sendfile(), against a reader that lags."""
    serve(7, echo)
    Path("data").write_bytes(b"\0" + random.Random(1).randbytes(6 << 20))
    digest = hashlib.sha256(Path("data").read_bytes()).hexdigest()
    as_on_linux("""
        import hashlib, random, threading
        sizes = random.Random(2)
        def write(client, file):
            while piece := file.read(sizes.choice([1, 2, 900, 32768, 32769, 70000, 500000])):
                client.sendall(piece)
                client.sendfile(file, file.tell(), sizes.choice([1, 5000, 200000]))
            client.shutdown(socket.SHUT_WR)

        for before, after in (0, 0), (4096, 0), (0, 4096):
            client = socket.socket()
            client.settimeout(20)
            if before:
                client.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, before)
            client.connect((sys.argv[1], 7))
            if after:
                client.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, after)
            threading.Thread(target=write, args=(client, open("data", "rb"))).start()
            print(hashlib.sha256(client.makefile("rb").read()).hexdigest())
        """, [digest] * 3)


def test_last_write_outlives_the_command() -> None:
    go: queue.Queue[None] = queue.Queue()
    heard = serve(7, lambda peer: (go.get(), len(read_all(peer)))[1])
    process = start(*runsbx(*site("a.test"), "--"), *python("""
        client, sent = dial("a.test", 7), 0
        client.setblocking(False)
        while select.select([], [client], [], 0.1)[1]:
            sent += client.send(bytes(100000))
        print(sent, flush=True)
        """))
    sent = int(process.stdout.readline())
    go.put(None)
    finish(process)
    same(heard.get(timeout=PATIENCE), sent)


def test_thousand_at_once() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    serve(7, echo)
    same(guest(site("a.test"), """
        server = socket.gethostbyname("a.test"), 7
        kind = socket.SOCK_STREAM | socket.SOCK_NONBLOCK
        clients = [socket.socket(type=kind) for _ in range(1000)]
        print({client.connect_ex(server) for client in clients} == {errno.EINPROGRESS})
        for number, client in enumerate(clients):
            client.settimeout(20)
            client.sendall(b"%d" % number)
        print(sum(int(client.recv(9)) == number for number, client in enumerate(clients)))
        """), ["True", "1000"])


def test_next_address_is_tried() -> None:
    serve(7, echo, "::1")
    same(guest([*site("a.test"), "--add-host", "a.test=::1"], """
        show(talk, "a.test", 7, b"second")
        show(dial, "a.test", 8)
        """), ["b'second'", "ECONNREFUSED"])


def test_host_loopback_needs_a_rule() -> None:
    serve(7, echo)
    unnamed = serve(8, echo)
    source = """
        show(talk, "127.0.0.1", 7, b"host")
        mapped = socket.socket(socket.AF_INET6)
        show(mapped.connect, ("::ffff:127.0.0.1", 8))
        show(dial, "0.0.0.0", 8)
        show(dial, "127.0.0.1", 8)
        """
    for rule in "127.0.0.1:7", "localhost:7", "127.0.0.0/8:7":
        same(guest(["--allow-net", rule], source), ["b'host'"] + ["ECONNREFUSED"] * 3)
    for flags in (["--allow-egress"], ["--allow-net", "0.0.0.0/0"], ["--ask-net"],
                  ["--allow-net", "127.0.0.1", "--deny-net", "[::ffff:127.0.0.0]/104"]):
        same(guest(flags, source), ["ECONNREFUSED"] * 4)
    assert unnamed.empty()


def test_guests_own_port_comes_first() -> None:
    serve(2000, echo)
    same(guest(["--allow-net", "localhost:2000"], """
        listener = socket.create_server(("127.0.0.1", 2000))
        client = dial("127.0.0.1", 2000)
        listener.accept()[0].send(b"inside")
        print(client.recv(9))
        """), ["b'inside'"])


def test_denials_are_counted() -> None:
    other = serve(8, echo)
    same(guest([*site("a.test", 7), "--report", "report"], """
        show(dial, "a.test", 8)
        client = socket.socket()
        client.setblocking(False)
        show(client.connect, ("a.test", 8))
        select.select([], [client], [])
        print(errno.errorcode[client.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)])
        show(dial, "127.0.0.1", 8)
        """), ["EACCES", "EINPROGRESS", "EACCES", "ECONNREFUSED"])
    same(json.loads(Path("report").read_text())["denied"], 2)
    assert other.empty()


def stat_of(pid: int | str) -> str:
    try:
        return Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return ""


def relays_of(process: int) -> list[int]:
    children = Path(f"/proc/{process}/task/{process}/children").read_text().split()
    return [int(pid) for pid in children if "(runsbx-relay)" in stat_of(pid)]


def has_ended(pid: int) -> bool:
    return stat_of(pid).partition(") ")[2][:1] in ("", "Z")


WAITING = python("print(flush=True); input(); show(dial, 'a.test', 7)")


def test_no_relay_without_a_grant() -> None:
    process = start(*runsbx("--deny-net", "a.test", "--add-host", "a.test=::1", "--"), *WAITING)
    process.stdout.readline()
    same(relays_of(process.pid), [])


def test_relay_is_confined_and_dies_with_runsbx() -> None:
    process = start(*runsbx(*site("a.test"), "--"), *WAITING)
    process.stdout.readline()
    [relay] = relays_of(process.pid)
    status = Path(f"/proc/{relay}/status").read_text()
    for line in "CapPrm:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2":
        assert line in status, status
    process.kill()
    until(lambda: has_ended(relay))


def test_death_of_the_relay_is_told() -> None:
    process = start(*runsbx(*site("a.test"), "--"), *WAITING)
    process.stdout.readline()
    [relay] = relays_of(process.pid)
    os.kill(relay, signal.SIGKILL)
    until(lambda: has_ended(relay))
    process.stdin.write("\n")
    assert "runsbx: the relay died of signal 9" in finish(process, 125)


def test_published_port() -> None:
    process = start(*runsbx("-p", "80:3000", "-p", "[::1]:81:3001", "-p", "3002", "--"), *python("""
        listeners = [socket.create_server(("0.0.0.0", 3000), backlog=0),
                     socket.create_server(("::1", 3001), family=socket.AF_INET6)]
        print(flush=True)
        input()
        for listener in [listeners[0]] * 5 + [listeners[1]]:
            with listener.accept()[0] as peer:
                peer.sendall(peer.makefile("rb").read() * 100000)
        """))
    process.stdout.readline()
    try:
        socket.create_connection(("127.0.0.1", 3002)).recv(1)
        raise AssertionError("a port that no guest listens on must reset")
    except ConnectionResetError:
        pass
    assert socket.socket().connect_ex(("127.0.0.2", 80)) != 0
    assert "cannot publish on 127.0.0.1:80: Address already in use" in run(
        *runsbx("-p", "80:1", "--"), "true", status=125)

    # More of them than the guest's backlog holds.
    clients = [socket.create_connection(at) for at in [("127.0.0.1", 80)] * 5 + [("::1", 81)]]
    for number, client in enumerate(clients):
        client.sendall(b"<%d>" % number)
        client.shutdown(socket.SHUT_WR)
    process.stdin.write("\n")
    process.stdin.flush()
    for number, client in enumerate(clients):
        assert read_all(client) == b"<%d>" % number * 100000
    finish(process)


def test_named_sandbox() -> None:
    serve(7, echo)
    client = python("show(talk, 'a.test', 7, b'hello'); show(dial, 'a.test', 8)")
    for _ in range(2):
        run(*runsbx("run", "one", *site("a.test", 7), "-p", "80:80", "--detach"))
        try:
            same(run("runsbx", "exec", "one", "--report", "report", *client), "b'hello'\nEACCES\n")
            same(json.loads(Path("report").read_text())["denied"], 1)
            # It has the same rules, and leaves the published port to its parent.
            run("runsbx", "fork", "one", "two", "--detach")
            same(run("runsbx", "exec", "two", *client), "b'hello'\nEACCES\n")
        finally:
            for name in "one", "two":
                subprocess.run(["runsbx", "delete", "--force", name])
