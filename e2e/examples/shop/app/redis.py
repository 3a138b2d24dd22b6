"""Just enough of Redis's protocol for the image to build with nothing to download."""

import socket


class Redis:
    def __init__(self, host):
        self.stream = socket.create_connection((host, 6379)).makefile("rwb")

    def call(self, *words):
        self.stream.write(b"*%d\r\n" % len(words))
        for word in map(str.encode, words):
            self.stream.write(b"$%d\r\n%b\r\n" % (len(word), word))
        self.stream.flush()

        line = self.stream.readline().decode().rstrip()
        kind, rest = line[0], line[1:]
        if kind == "-":
            raise RuntimeError(rest)
        if kind != "$":
            return rest
        return None if rest == "-1" else self.stream.read(int(rest) + 2)[:-2].decode()
