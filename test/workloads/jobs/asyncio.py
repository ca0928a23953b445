#!/usr/bin/python3 -IB
"""An event loop with TCP, Unix and UDP peers, a subprocess, a signal and a thread."""

import asyncio
import errno
import hashlib
import os
import signal
import socket


async def answer_with_digest(reader, writer):
    writer.write(hashlib.sha256(await reader.read()).hexdigest().encode())
    writer.close()
    await writer.wait_closed()


async def ask(connection, number):
    reader, writer = await connection
    writer.write(bytes([number]) * 300_000)
    writer.write_eof()
    answer = await reader.read()
    writer.close()
    return answer


async def talk(name, server, connect):
    async with server:
        answers = await asyncio.gather(*(ask(connect(), number) for number in range(20)))
    print(name, hashlib.sha256(b"".join(answers)).hexdigest())


async def streams():
    for host in "127.0.0.1", "::1":
        server = await asyncio.start_server(answer_with_digest, host, 0)
        port = server.sockets[0].getsockname()[1]
        await talk(host, server, lambda: asyncio.open_connection(host, port))
        try:
            await asyncio.open_connection(host, port)
        except OSError as error:
            print(host, "after closing:", errno.errorcode[error.errno])
    for path in "socket", "\0abstract":
        server = await asyncio.start_unix_server(answer_with_digest, path)
        await talk(repr(path), server, lambda: asyncio.open_unix_connection(path))


class Shout(asyncio.DatagramProtocol):
    def connection_made(self, transport):
        self.transport = transport

    def datagram_received(self, data, address):
        self.transport.sendto(data.upper(), address)


async def datagrams(loop):
    server, _ = await loop.create_datagram_endpoint(Shout, ("127.0.0.1", 0))
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.setblocking(False)
        await loop.sock_connect(client, server.get_extra_info("sockname"))
        await loop.sock_sendall(client, b"a datagram")
        print("udp", await loop.sock_recv(client, 100))
    server.close()


async def main():
    loop = asyncio.get_running_loop()
    await streams()
    await datagrams(loop)

    child = await asyncio.create_subprocess_exec(
        "sort", stdin=asyncio.subprocess.PIPE, stdout=asyncio.subprocess.PIPE)
    print("subprocess", await child.communicate(b"b\nc\na\n"), child.returncode)

    caught = loop.create_future()
    loop.add_signal_handler(signal.SIGUSR1, caught.set_result, "caught")
    await asyncio.to_thread(os.kill, os.getpid(), signal.SIGUSR1)
    print("signal", await caught)


asyncio.run(main())
