"""Just enough of PostgreSQL's protocol for the image to build with nothing to download."""

import socket
import struct

PROTOCOL_3 = 3 << 16


class Error(Exception):
    pass


class Postgres:
    def __init__(self, host, user, password, database):
        self.stream = socket.create_connection((host, 5432)).makefile("rwb")
        self.send(b"", struct.pack("!I", PROTOCOL_3) + text("user", user, "database", database, ""))
        self.receive()  # the request for a password
        self.send(b"p", text(password))
        self.rows()

    def value(self, sql, *params):
        """Returns the one column of the first row as text, or None if there is no row."""
        values = [str(param).encode() for param in params]
        packed = b"".join(struct.pack("!I", len(value)) + value for value in values)
        self.send(b"P", text("", sql) + bytes(2))
        self.send(b"B", text("", "") + struct.pack("!HH", 0, len(values)) + packed + bytes(2))
        self.send(b"E", text("") + bytes(4))
        self.send(b"S", b"")
        rows = self.rows()
        return rows[0][6:].decode() if rows else None

    def rows(self):
        rows, error = [], None
        for kind, body in iter(self.receive, (b"Z", b"I")):  # until ready and idle
            if kind == b"D":
                rows.append(body)
            elif kind == b"E":
                fields = {field[:1]: field[1:].decode() for field in body.split(b"\0")}
                error = Error(fields[b"M"])
                if fields[b"V"] == "FATAL":
                    break
        if error:
            raise error
        return rows

    def send(self, kind, body):
        self.stream.write(kind + struct.pack("!I", len(body) + 4) + body)

    def receive(self):
        self.stream.flush()
        kind, length = struct.unpack("!cI", self.stream.read(5))
        return kind, self.stream.read(length - 4)


def text(*strings):
    return b"".join(string.encode() + b"\0" for string in strings)
