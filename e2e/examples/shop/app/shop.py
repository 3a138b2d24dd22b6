"""Takes orders, keeps them in PostgreSQL and caches them in Redis."""

import json
import re
from http.server import BaseHTTPRequestHandler, HTTPServer
from os import environ

import postgres
import redis

# Like many applications, it connects once and dies if a store is not ready.
db = postgres.Postgres(environ["PGHOST"], environ["PGUSER"], environ["PGPASSWORD"], environ["PGDATABASE"])
cache = redis.Redis(environ["REDIS_HOST"])

ADD_ORDER = "INSERT INTO orders (product, quantity) VALUES ($1, $2) RETURNING id"
FIND_ORDER = """
    SELECT json_build_object('product', product, 'quantity', quantity, 'cents', quantity * cents)
    FROM orders JOIN products ON name = product WHERE id = $1
"""


class Shop(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/health":
            self.reply(200, {"db": db.value("SELECT 'up'"), "cache": cache.call("PING")})
        elif match := re.fullmatch(r"/orders/(\d{1,9})", self.path):
            self.show_order(match[1])
        else:
            self.reply(404, {"error": "no such page"})

    def do_POST(self):
        if self.path != "/orders":
            return self.reply(404, {"error": "no such page"})
        try:
            order = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.reply(201, {"id": int(db.value(ADD_ORDER, order["product"], order["quantity"]))})
        except (KeyError, TypeError, ValueError, postgres.Error) as error:
            self.reply(400, {"error": str(error)})

    def show_order(self, number):
        if order := cache.call("GET", f"order:{number}"):
            self.reply(200, json.loads(order) | {"cached": True})
        elif order := db.value(FIND_ORDER, number):
            cache.call("SET", f"order:{number}", order)
            self.reply(200, json.loads(order) | {"cached": False})
        else:
            self.reply(404, {"error": "no such order"})

    def reply(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


HTTPServer(("", 8000), Shop).serve_forever()
