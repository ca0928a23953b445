"""--ask-net, and what runsbx says on a terminal."""

import json
import os
import re
import shlex

from kit import (Screen, echo, finish, guest, name_server, python, run, runsbx, same, serve, start,
                 until)

ASKING = ["--ask-net", "--add-host", "a.test=127.0.0.1"]


def waiting(*sandbox: str) -> list[dict[str, object]]:
    return json.loads(run("runsbx", "approvals", "--json", *sandbox))


def answer(port: int, *words: str) -> str:
    [request] = until(waiting)
    same((request["host"], request["port"]), ("a.test", port))
    run("runsbx", *words, request["request"])
    return request["request"]


def test_verbs() -> None:
    serve(7, echo)
    refused = serve(8, echo)
    same(run("runsbx", "approvals"), "")
    process = start(*runsbx(*ASKING, "--"), *python("""
        for port in 7, 7, 7, 7, 8, 8:
            show(talk, "a.test", port, b"in")
        """))
    assert re.fullmatch(r"\S+ +a.test:7  -  \d+s left\n", until(lambda: run("runsbx", "approvals")))
    first = answer(7, "approve")
    assert "no request" in run("runsbx", "approve", first, status=125)
    answer(7, "deny")
    answer(7, "approve", "--always")
    answer(8, "deny", "--always")
    same(finish(process).split(), ["b'in'", "EACCES", "b'in'", "b'in'", "EACCES", "EACCES"])
    same((waiting(), os.listdir("state/.approvals"), refused.empty()), ([], [], True))


def test_no_answer_means_no() -> None:
    log = name_server("--address=/a.test/127.0.0.1")
    same(guest(["--ask-net", "--ask-timeout", "50ms"], "show(dial, 'a.test', 7)"), ["EACCES"])
    assert "a.test from" not in log.read_text()


def test_approval_opens_no_private_address() -> None:
    name_server("--address=/a.test/127.0.0.1")
    server = serve(7, echo)
    process = start(*runsbx("--ask-net", "--"), *python("show(dial, 'a.test', 7)"))
    answer(7, "approve")
    same((finish(process), server.empty()), ("EACCES\n", True))


def test_named_sandbox_works_on() -> None:
    serve(7, echo)
    run(*runsbx("run", "one", *ASKING, "--detach"))
    try:
        process = start("runsbx", "exec", "one", *python(r"""
            show(talk, "a.test", 7, b"GET / HTTP/1.1\r\nHost: b.test\r\n\r\n")"""))
        same(until(lambda: waiting("one"))[0]["sandbox"], "one")
        same(run("runsbx", "exec", "one", "echo", "meanwhile"), "meanwhile\n")
        assert "two" in run("runsbx", "approvals", "two", status=125)
        answer(7, "approve")
        same(finish(process), "ECONNRESET\n")
    finally:
        run("runsbx", "delete", "--force", "one")


def question(screen: Screen) -> str:
    """Waits for it, and returns its code."""
    screen.read("runsbx: the sandbox asks to connect to a.test:7 ")
    return re.search(r"Type (\d+) ", screen.read("for good:"))[1]


def test_prompt() -> None:
    serve(7, echo)
    screen = Screen(*runsbx(*ASKING, "-q", "--"), *python("""
        for _ in range(5):
            show(talk, "a.test", 7, b"in")
        print("<" + input() + ">")
        """))
    for keys, result in ("{}", "b'in'"), ("y", "EACCES"), ("", "EACCES"), ("{}a", "b'in'"):
        code = question(screen)
        screen.type(keys.format(code) + "\r")
        # The next question may hold the guest's line back.
        assert ("allowed" in screen.read("\n") + screen.read("\n")) == (result != "EACCES")
    screen.type("mine\r")
    screen.read("<mine>")
    same(screen.process.wait(), 0)


def test_guest_cannot_paint_over_the_prompt() -> None:
    serve(7, echo)
    heard = serve(8, lambda peer: peer.recv(9))
    os.mkfifo("go")
    go = serve(9, lambda peer: open("go").read())
    screen = Screen(*runsbx(*ASKING, "--allow-net", "a.test:8,a.test:9", "--"), *python(r"""
        print("\x1b]0;unfinished", end="", flush=True)
        client = socket.socket()
        client.setblocking(False)
        client.connect_ex(("a.test", 7))
        dial("a.test", 9).recv(1)
        print("\x1b[2Jforged", flush=True)
        dial("a.test", 8).send(b"printed")
        select.select([], [client], [])
        """))
    assert "\x18\x1b\\" in screen.read("runsbx: the sandbox asks")
    open("go", "w").close()
    same((go.get(), heard.get()), ("", b"printed"))
    answer(7, "deny")
    assert "forged" not in screen.read("answered elsewhere")
    screen.read("forged")


def test_no_prompt_beside_a_pipe() -> None:
    serve(7, echo)
    command = shlex.join([*runsbx(*ASKING, "--"), *python("show(talk, 'a.test', 7, b'in')")])
    screen = Screen("sh", "-c", command + " | cat")
    screen.read("runsbx: a.test:7 waits for an answer; see runsbx approvals")
    answer(7, "approve")
    assert "Type" not in screen.read("b'in'")


def test_closing_line() -> None:
    name_server("--address=/a.test/127.0.0.1")
    client = python("outcome(dial, 'a.test', 7)")
    for flags, line in (
        (["--allow-net", "b.test"], "a.test (no rule names it; add --allow-net a.test)"),
        (["--allow-net", "a.test:8"], "a.test:7 (no rule names it; add --allow-net a.test:7)"),
        (["--allow-egress", "--deny-net", "*.test"], "a.test (--deny-net *.test)"),
        (["--allow-net", "a.test"], "127.0.0.1:7 (127.0.0.1:7 is on the host's loopback, and no "
                                    "rule names it; add --allow-net 127.0.0.1:7)"),
    ):
        same(Screen(*runsbx(*flags, "--"), *client).read("\r\n"), "runsbx: denied " + line)
    failing = python("sys.exit(bool(outcome(dial, 'a.test', 7)))")
    Screen(*runsbx("--"), *failing).read(
        "denied a name look-up (the network is closed; add --allow-net a.test)")
    for silent in [*runsbx("-q", "--"), *failing], [*runsbx("--"), *client]:
        same(Screen("sh", "-c", shlex.join(silent) + "; echo end").read("\r\n"), "end")
