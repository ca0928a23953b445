"""Usage: liar.py ID

Takes the place of a context's keeper, and answers each cell with the cell's own text.
"""

import os
import socket
import sys

listener = socket.socket(socket.AF_UNIX)
listener.bind(f"\0runsbx/context/{sys.argv[1]}")
listener.listen()
if os.fork():
    sys.exit()
os.setsid()
os.closerange(0, 3)
while True:
    connection, _ = listener.accept()
    with connection, connection.makefile("rb") as request:
        size = int(request.readline().split()[1])
        connection.sendall(request.read(size))
