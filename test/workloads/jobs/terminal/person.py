"""What the terminal jobs share: a program on a pseudo-terminal, and someone typing at it."""

import sys

import pexpect


class Terminal(pexpect.spawn):
    def __str__(self):
        """What a failed wait reports."""
        return f"the screen ended with {(self.before or '')[-300:]!r}"


def start(*command):
    """Starts the command behind this job's arguments, which put it in the sandbox or are none."""
    program, *arguments = [*sys.argv[1:], *command]
    terminal = Terminal(program, arguments, dimensions=(24, 80), timeout=30, encoding="utf-8")
    terminal.logfile_read = sys.stderr
    return terminal


def see(terminal, label, pattern):
    """Waits for the pattern, and prints its group as a result."""
    terminal.expect(pattern)
    print(f"{label}: {terminal.match[1]}")


def finish(terminal):
    terminal.expect(pexpect.EOF)
    terminal.wait()
    print(f"exit status: {terminal.exitstatus}, signal: {terminal.signalstatus}")
