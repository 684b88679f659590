"""The package managers, by kind.

To add one, subclass `PackageManager`, list it here, and add its syntax to `util.package_syntax`.
"""

from envdoctor.packages.apt.manager import AptManager
from envdoctor.packages.conda.manager import CondaManager
from envdoctor.packages.manager import PackageManager
from envdoctor.packages.pip.manager import PipManager

MANAGERS: dict[str, PackageManager] = {
    manager.syntax.kind: manager for manager in (PipManager(), CondaManager(), AptManager())
}
