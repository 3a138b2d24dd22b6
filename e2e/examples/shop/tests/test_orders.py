import json
import os
import unittest
from contextlib import closing
from http.client import HTTPConnection


def call(method, path, body=None):
    with closing(HTTPConnection(os.environ["CUEBOX_ADDR_PROXY_80"], timeout=30)) as proxy:
        proxy.request(method, path, body and json.dumps(body))
        response = proxy.getresponse()
        return response.status, json.load(response)


class Orders(unittest.TestCase):
    def place(self, product, quantity):
        status, body = call("POST", "/orders", {"product": product, "quantity": quantity})
        self.assertEqual(status, 201, body)
        return f"/orders/{body['id']}"

    def test_an_order_is_stored_and_priced(self):
        order = self.place("coffee", 3)
        want = {"product": "coffee", "quantity": 3, "cents": 1050, "cached": False}
        self.assertEqual(call("GET", order), (200, want))

    def test_the_second_read_comes_from_the_cache(self):
        order = self.place("tea", 1)
        _, first = call("GET", order)
        self.assertEqual(call("GET", order), (200, first | {"cached": True}))

    def test_an_unknown_product_is_refused(self):
        status, body = call("POST", "/orders", {"product": "cocoa", "quantity": 1})
        self.assertEqual(status, 400)
        self.assertIn("foreign key", body["error"])

    def test_an_unknown_order_is_not_found(self):
        self.assertEqual(call("GET", "/orders/999999"), (404, {"error": "no such order"}))
