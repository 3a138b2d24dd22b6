# Written by `cuebox shim`.
"""Deprecated: hands its arguments to cuebox."""

import os
import shutil
import sys
import warnings

# Python hides most deprecation warnings. These show, unless -W says otherwise.
if not sys.warnoptions:
    warnings.filterwarnings("default", "e2e_framework", DeprecationWarning)
warnings.warn("e2e_framework is deprecated: use `cuebox run`", DeprecationWarning, stacklevel=2)


def _command(program, args):
    cuebox = shutil.which("cuebox")
    if cuebox is None:
        sys.exit('@MISSING@')
    return [cuebox, "legacy", program, *map(os.fspath, args)]
