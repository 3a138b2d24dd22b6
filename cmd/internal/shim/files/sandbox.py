# Written by `cuebox shim`.
"""Deprecated: hands its arguments to cuebox."""

import json
import subprocess
import warnings

from . import _command

warnings.warn("e2e_framework.sandbox is deprecated: use `cuebox up`", DeprecationWarning, stacklevel=2)


def sandboxer(*args):
    """Run `sandboxer` with these arguments, and return the JSON that it prints."""
    return json.loads(subprocess.check_output(_command("sandboxer", args)))
