"""Runs inside the sandbox: `relay SOCKET COMMAND...` gives the command a port to the gateway.

OpenAI clients speak TCP, and the sandbox's only way out is a Unix socket. It holds no secret and
makes no decision, so a script gains nothing by going round it.
"""

import os
import select
import signal
import socket
import sys
from contextlib import suppress
from threading import Thread


def carry(client: socket.socket, path: str) -> None:
    with client, socket.socket(socket.AF_UNIX) as gateway, suppress(OSError):
        gateway.connect(path)
        other = {client: gateway, gateway: client}
        while True:
            for source in select.select(list(other), [], [])[0]:
                if not (data := source.recv(1 << 16)):
                    return
                other[source].sendall(data)


def main(path: str, *command: str) -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    if not (child := os.fork()):
        if os.fork():  # An orphan, so that the command never waits for it as for its own child.
            os._exit(0)
        while True:
            Thread(target=carry, args=(listener.accept()[0], path)).start()
    os.waitpid(child, 0)
    os.environ["OPENAI_BASE_URL"] = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(*sys.argv[1:])
