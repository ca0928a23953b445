#!/usr/bin/python3 -B
"""top draws its screen, lists itself, and answers keys."""

from person import finish, see, start

top = start("top", "-d", "0.2")
see(top, "summary", r"(Tasks:)")
see(top, "columns", r"(PID +USER .*?COMMAND)")
see(top, "itself", r" (R) [^\n]* top ")
top.send("h")
see(top, "help", r"(Help for Interactive Commands)")
top.expect("to continue")
top.send("q")
top.expect("COMMAND")
top.send("q")
finish(top)
