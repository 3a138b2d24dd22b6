import unittest

from client import call


class Errors(unittest.TestCase):
    def test_an_unknown_product_is_refused(self):
        status, body = call("POST", "/orders", {"product": "cocoa", "quantity": 1})
        self.assertEqual(status, 400)
        self.assertIn("foreign key", body["error"])

    def test_an_unknown_order_is_not_found(self):
        self.assertEqual(call("GET", "/orders/999999"), (404, {"error": "no such order"}))
