"""Usage: launcher.py SCRIPT [ARGUMENT...]. Hand over to a new interpreter, as the stub of a Bazel py_binary does."""

import os
import sys

os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
