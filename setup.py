"""The dependencies. They are computed, because no environment marker tells musl or a free-threaded build apart.

`llvmlite` is asked for only where it has a wheel, since building it takes a compiler and LLVM. Without it, `sot` runs
graphs on the numpy back end.
"""

import sys
import sysconfig

from setuptools import setup

# The upper bound has its reasons in docs/native-backend.md.
# Where markers can say it they do, so that a wheel built here suits those platforms too.
LLVMLITE_WHEELS = {
    "llvmlite>=0.45,<0.51": (
        "sys_platform == 'linux' and platform_machine == 'x86_64'",
        "sys_platform == 'linux' and platform_machine == 'aarch64'",
        "sys_platform == 'darwin' and platform_machine == 'arm64'",
        "sys_platform == 'win32' and platform_machine == 'AMD64'",
    ),
    "llvmlite>=0.45,<0.46": ("sys_platform == 'darwin' and platform_machine == 'x86_64' and python_version < '3.14'",),
}
is_free_threaded = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
is_musl = "musl" in (sysconfig.get_config_var("HOST_GNU_TYPE") or "")

requirements = ["numpy>=2.3.2,<3", "bytecode>=0.17", "bytecode>=0.19; python_version >= '3.15'"]
if is_free_threaded and sys.version_info < (3, 14):
    requirements.append("numpy<2.5")  # The later ones have no wheel for it.
if not is_free_threaded and not is_musl:
    requirements += [
        f"{versions}; implementation_name == 'cpython' and python_version < '3.16' and {platform}"
        for versions, platforms in LLVMLITE_WHEELS.items()
        for platform in platforms
    ]

setup(install_requires=requirements)
