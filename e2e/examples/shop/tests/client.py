import json
import os
from contextlib import closing
from http.client import HTTPConnection

ADDRESS = os.environ.get("CUEBOX_ADDR_PROXY_80", "localhost:8080")


def call(method, path, body=None):
    with closing(HTTPConnection(ADDRESS, timeout=30)) as proxy:
        proxy.request(method, path, body and json.dumps(body))
        response = proxy.getresponse()
        return response.status, json.load(response)
