"""Install conda-forge's build of a Python version in the user's cache, and print its path."""

import asyncio
import sys

import rattler

from ogive._runtime.machine import cache_folder


async def install(version):
    prefix = cache_folder() / f"python-{version}"
    wanted = [f"python {version}.*", f"python_abi {version}.* *_cp{version.replace('.', '')}"]
    records = await rattler.solve(
        ["conda-forge"], wanted, virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, show_progress=False)
    return prefix / "bin" / "python"


print(asyncio.run(install(sys.argv[1])))
