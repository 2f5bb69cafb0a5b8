"""The process that the relay starts and keeps. It answers one call at a time, and ends when the host does.

`child.h` lists the messages, and `relay.c` the states of a call.
"""

import os
import resource
import socket
import struct
from contextlib import suppress

import duckdb

from pcquery.errors import DatabaseError, PCQueryError
from pcquery.notices import listening
from pcquery.plugin import calls, macros
from pcquery.plugin.extension.relayed import Relayed

_HEAD = struct.Struct("=cI")
_PROTOCOL = "1"  # It rises when the relay changes so that one built earlier would not do.
_RELAY = macros.Functions(ask="_pcquery_ask", step="_pcquery_step")
_MOST_FILES = 65_536


class _Host:
    def __init__(self) -> None:
        # The host's open files must not stay open here: one of them may hold its database's lock.
        os.closerange(3, min(resource.getrlimit(resource.RLIMIT_NOFILE)[0] & 0xFFFFFFFF, _MOST_FILES))
        self._stream = socket.socket(fileno=0).makefile("rwb")

    def send(self, kind: bytes, text: str) -> None:
        data = text.encode(errors="replace")
        self._stream.write(_HEAD.pack(kind, len(data)) + data)
        self._stream.flush()

    def receive(self) -> tuple[bytes, bytes]:
        if len(head := self._stream.read(_HEAD.size)) < _HEAD.size:
            os._exit(0)
        kind, size = _HEAD.unpack(head)
        return kind, self._stream.read(size)

    def run(self, sql: str) -> list[str]:
        if "\0" in sql:
            raise duckdb.Error("A statement cannot hold the character NUL")
        self.send(b"S", sql)
        lines: list[str] = []
        while (message := self.receive())[0] == b"R":
            lines += message[1].decode().split("\n")[:-1]
        if error := message[1]:
            raise duckdb.Error(error.decode(errors="replace"))
        return lines


def serve() -> None:
    host, private = _Host(), duckdb.connect(config={"autoinstall_known_extensions": False})
    while True:
        folder, request = (host.receive()[1] for _ in range(2))
        with suppress(OSError):
            os.chdir(folder)
        try:
            with listening("sql"):
                state = _answer(request.decode(), Relayed(host.run, private))
        except PCQueryError as error:
            state = f"!{error}"
        except Exception as error:  # Nobody would see a traceback.
            state = f"!pcquery failed with {error!r}; please report that."
        host.send(b"A", state)


def _answer(request: str, backend: Relayed) -> str:
    if backend.rows("SELECT current_setting('enable_external_access')") == [(False,)]:
        raise DatabaseError(
            "pcquery runs Python and can read files, which enable_external_access forbids; use a database "
            "without that setting."
        )
    verb, _, protocol = request.partition(" ")
    if verb not in ("check", "install"):
        return calls.answer(f"?{request}", lambda: backend)
    if protocol != _PROTOCOL:
        raise DatabaseError(
            "The extension was built for another version of pcquery; run `pcquery extension`."
        )
    macros.attach_catalogue(backend)
    if verb == "install":
        macros.fill_catalogue(backend, _RELAY)
    return "="
