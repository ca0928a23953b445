#!/usr/bin/python3 -B
"""Interactive bash on the caller's terminal: Ctrl-C, Ctrl-Z, job control and resizing."""

from person import finish, see, start

PROMPT = "ready> "
bash = start("env", f"PS1={PROMPT}", "HISTFILE=", "bash", "--norc", "-i")


def enter(line):
    bash.expect_exact(PROMPT)
    bash.sendline(line)


def start_in_foreground(command):
    enter(f"sh -c 'echo $((6 * 7)); {command}'")
    bash.expect("42\r\n")


def show_status(label):
    enter("echo status=$?")
    see(bash, label, r"status=(\d+)\r")


enter("stty size")
see(bash, "size", r"(\d+ \d+)\r")

start_in_foreground("exec sleep 100")
bash.sendintr()
show_status("after Ctrl-C")

start_in_foreground("exec sed -u s/^/heard:/")
bash.sendcontrol("z")
show_status("after Ctrl-Z")
# A background job that reads the terminal is stopped again.
enter("bg; wait %1")
show_status("after reading in the background")
enter("fg")
bash.expect(r"heard:/'\r\n")
bash.sendline("again")
see(bash, "after fg", r"(heard:\w+)\r")
bash.sendeof()
show_status("after Ctrl-D")

enter("""sh -c 'trap "stty size; exit" WINCH; echo $((6 * 7)); while sleep 0.1; do :; done'""")
bash.expect("42\r\n")
bash.setwinsize(50, 132)
see(bash, "after resizing", r"(\d+ \d+)\r")

enter("exit 7")
finish(bash)
