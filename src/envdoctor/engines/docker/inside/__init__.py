"""The code that runs inside an image's container, on the supervisor's Python. It has only the standard library."""

import sys
from types import ModuleType

# In a container there is no envdoctor, and the supervisor's folder is on the path.
if "envdoctor" not in sys.modules:
    sys.modules["envdoctor"] = ModuleType("envdoctor")
    sys.modules["envdoctor"].__path__ = sys.path
