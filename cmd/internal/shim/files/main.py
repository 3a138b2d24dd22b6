# Written by `cuebox shim`.
import os
import subprocess
import sys

from . import _command

command = _command("e2e_framework", sys.argv[1:])
if os.name == "posix":  # so that signals reach cuebox
    os.execv(command[0], command)
sys.exit(subprocess.call(command))
