import unittest

from client import call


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
