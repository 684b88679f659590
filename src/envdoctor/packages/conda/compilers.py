"""Keep compilers in a prefix of their own, inside the environment's.

An old compiler pins a linker and a runtime that a current Python's package rules out, though the two work together.
"""

import re

from envdoctor.matrix.recipe import EnvironmentSpec

FOLDER = "compilers"
_TOOLCHAIN = re.compile(
    r"(?:(?:gcc|gxx|gfortran|clang|clangxx|binutils|sysroot|kernel-headers|lib(?:gcc|stdcxx)-devel)(?:_impl)?"
    r"(?:_linux-\w+)?|(?:c|cxx|fortran)-compiler|compilers)(?![\w.-])"
)
# Activating the outer prefix runs this.
# The compilers link against their own runtime, and the program then runs on the newer one where there are two.
# Their C library is older than the one that the outer prefix's libraries will find, so the last flag is needed.
ACTIVATION = f"""\
outer=$CONDA_PREFIX
CONDA_PREFIX=$outer/{FOLDER}
PATH=$CONDA_PREFIX/bin:$PATH
for inner in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do [ -f "$inner" ] && . "$inner"; done
CONDA_PREFIX=$outer
for flags in CPPFLAGS CFLAGS CXXFLAGS FFLAGS; do
  [ "${{!flags}}" ] && export "$flags=${{!flags}} -isystem $outer/include"
done
export LDFLAGS="-Wl,-rpath,$outer/lib $LDFLAGS -Wl,-rpath-link,$outer/lib -L$outer/lib -Wl,--allow-shlib-undefined"
"""
# Old Pythons tell the linker to use the system's C library, where conda's compilers do not find their files.
_OWN_SYSROOT = """\
if sysroot=$(${CC:-gcc} -print-sysroot 2>/dev/null) && [ "$sysroot" ]
then export LDFLAGS="${LDFLAGS-} -Wl,--sysroot=$sysroot"
fi
"""


def write_link_script(spec: EnvironmentSpec) -> str:
    """Return the shell lines that an environment needs before its compilers can link a Python extension."""
    is_old = re.match(r"2\.|3\.[0-8]\b", spec.python or "")
    return _OWN_SYSROOT if is_old and any(map(is_toolchain, spec.conda)) else ""


def is_toolchain(spec: str) -> bool:
    """Return whether a conda spec names a compiler, a linker or their headers."""
    return bool(_TOOLCHAIN.match(spec))
