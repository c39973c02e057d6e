"""Find a CmdStan, or install conda-forge's prebuilt one and its compiler in the user's cache."""

import asyncio
import os
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from filelock import FileLock

from ogive._runtime.machine import cache_folder
from ogive.errors import BackendError

OLDEST = (2, 37)  # The oldest that cmdstanpy runs.
_PACKAGE = "cmdstan >={}.{},<3".format(*OLDEST)
_COMPLETE = "complete"  # Written last, so that an interrupted install is never used.


def version(cmdstan: Path) -> tuple[int, ...]:
    """A CmdStan's version, or () if the folder does not hold one that has been built."""
    try:
        makefile = (cmdstan / "makefile").read_text(errors="replace")
    except OSError:
        return ()
    found = re.search(r"CMDSTAN_VERSION *:= *(\d+)\.(\d+)\.(\d+)", makefile)
    built = any((cmdstan / "bin" / name).is_file() for name in ("stanc", "stanc.exe"))
    return tuple(map(int, found.groups())) if found and built else ()


def find_cmdstan() -> Path | None:
    """The CmdStan named by CMDSTAN, or cmdstanpy's newest, or ours. Never downloads."""
    if named := os.environ.get("CMDSTAN"):
        path = Path(named).expanduser().absolute()
        if version(path) < OLDEST:
            raise BackendError(
                f"CMDSTAN is {named!r}, which is not a built CmdStan {OLDEST[0]}.{OLDEST[1]} or "
                "later; correct it, or unset it and run `ogive install-stan`."
            )
        return path
    found = Path("~/.cmdstan").expanduser().glob("cmdstan-*")
    if usable := [path for path in found if version(path) >= OLDEST]:
        return max(usable, key=version)
    return _within(_prefix()) if (_prefix() / _COMPLETE).exists() else None


def conda_compiler(cmdstan: Path) -> Path | None:
    """The C++ compiler that conda installed beside a CmdStan."""
    patterns = "*-conda-*-c++", "*-apple-darwin*-clang++"
    return next((path for pattern in patterns for path in cmdstan.parent.glob(pattern)), None)


def install_cmdstan() -> Path:
    """Install CmdStan unless there is one already, and return its folder."""
    if found := find_cmdstan():
        return found
    prefix = _prefix()
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(prefix.with_suffix(".lock")):
            return find_cmdstan() or _install(prefix)
    except BackendError:
        raise
    except Exception as error:  # The installer's errors share no base class.
        raise BackendError(
            f"Cannot install CmdStan in {prefix} ({error}); check the network and the disk and "
            "run `ogive install-stan` again, or set CMDSTAN to a CmdStan of your own."
        ) from error


def _prefix() -> Path:
    return cache_folder() / "cmdstan"


def _within(prefix: Path) -> Path | None:
    places = (prefix / "bin" / "cmdstan", prefix / "Library" / "bin" / "cmdstan")
    return next((place for place in places if version(place)), None)


def _install(prefix: Path) -> Path:
    # Packages record their own path, so they cannot be unpacked elsewhere and moved in.
    downloads = prefix.with_name("cmdstan-downloads")
    for leftover in (prefix, downloads):
        shutil.rmtree(leftover, ignore_errors=True)
    try:
        _run(prefix, downloads)
    finally:
        shutil.rmtree(downloads, ignore_errors=True)
    # GCC splits the paths in its specs at spaces.
    for specs in prefix.glob("lib/gcc/*/*/specs"):
        specs.write_text(specs.read_text().replace(str(prefix), str(prefix).replace(" ", "\\ ")))
    cmdstan = _within(prefix)
    if cmdstan is None:
        raise BackendError(f"The package in {prefix} has no CmdStan; set CMDSTAN to your own.")
    if compiler := conda_compiler(cmdstan):  # So that cmdstanpy can also use it without ogive.
        with (cmdstan / "make" / "local").open("a") as settings:
            settings.write(f"\nCXX=../{compiler.name}\n")
    (prefix / _COMPLETE).touch()
    return cmdstan


def _run(prefix: Path, downloads: Path) -> None:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        asyncio.run(_download(prefix, downloads))
    else:  # A notebook already runs an event loop in this thread.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(asyncio.run, _download(prefix, downloads)).result()


async def _download(prefix: Path, downloads: Path) -> None:
    import rattler

    print("Looking up CmdStan on conda-forge.", file=sys.stderr, flush=True)
    records = await rattler.solve(
        ["conda-forge"],
        [_PACKAGE],
        gateway=rattler.Gateway(cache_dir=downloads),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    release = next(record.version for record in records if record.name.normalized == "cmdstan")
    megabytes = sum(record.size or 0 for record in records) / 1e6
    print(
        f"Downloading CmdStan {release} and its C++ compiler ({megabytes:.0f} MB, about 1 GB "
        f"unpacked) into {prefix}.",
        file=sys.stderr,
        flush=True,
    )
    await rattler.install(
        records, prefix, cache_dir=downloads, execute_link_scripts=False, show_progress=False
    )
