"""Compile a Stan program once, and keep the executable in the user's cache."""

import hashlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from ogive._runtime.machine import cache_folder
from ogive.errors import BackendError
from ogive.stan.install import conda_compiler, find_cmdstan, version

_SUFFIX = ".exe" if os.name == "nt" else ""
_WAKE_SECONDS = 0.5
_UNCHECKED = "-DSTAN_NO_RANGE_CHECKS -DEIGEN_NO_DEBUG"
_HEADER = "stan/src/stan/model/model_header.hpp.gch"  # GCC takes it up if its flags fit.


def compile_stan(path: str | os.PathLike[str]) -> Any:
    """A Stan file of your own as a `cmdstanpy.CmdStanModel`, compiled by the CmdStan ogive uses."""
    import cmdstanpy

    try:
        source = Path(path).expanduser().read_text(encoding="utf-8-sig")
    except (OSError, ValueError) as error:
        raise BackendError(f"Cannot read {str(path)!r} ({error}); give a Stan file.") from None
    compiled = executable(source, checked=True)
    cmdstanpy.set_cmdstan_path(str(find_cmdstan()))  # For `summary` and `diagnose`.
    return cmdstanpy.CmdStanModel(exe_file=compiled)


def executable(source: str, progress: bool = False, checked: bool = False) -> Path:
    """The compiled program. It is built if it is not in the cache, or has been damaged there.

    Our own programs are not `checked` for indices out of range, which would slow them.
    """
    cmdstan = find_cmdstan()
    if cmdstan is None:
        raise BackendError(
            "The stan backend needs CmdStan; run `ogive install-stan`, or set CMDSTAN to your own."
        )
    make, environment = _toolchain(cmdstan, checked)
    try:
        local = cmdstan / "make" / "local"
        flags = local.read_text(errors="replace") if local.exists() else ""
        key = _digest(repr((source, str(cmdstan), version(cmdstan), make, flags)).encode())[:20]
        target = cache_folder() / "stan" / f"program-{key}{_SUFFIX}"
        if not _intact(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(target.with_suffix(".lock")):
                if not _intact(target):
                    if progress:
                        print("stan: compiling, once for this formula", file=sys.stderr, flush=True)
                    _compile(source, cmdstan, make, environment, target)
    except OSError as error:
        raise BackendError(
            f"Cannot build the Stan program ({error}); it needs make, a C++ compiler and a "
            "cache folder that can be written, which OGIVE_CACHE can name."
        ) from error
    return target


def precompile_headers(cmdstan: Path) -> None:
    """Parse Stan's headers once for all our programs, in the CmdStan that we installed with GCC."""
    compiler, target = conda_compiler(cmdstan), cmdstan / _HEADER
    is_ours = cmdstan.is_relative_to(cache_folder()) and compiler and "clang" not in compiler.name
    if not is_ours or target.exists():
        return
    print(
        "Precompiling Stan's headers (about 1 GB), to speed up each compilation.", file=sys.stderr
    )
    make, environment = _toolchain(cmdstan, checked=False)
    with tempfile.TemporaryDirectory(prefix="ogive-", dir=cmdstan) as folder:
        built = Path(folder, target.name).relative_to(cmdstan).as_posix()
        settings = f"PRECOMPILED_MODEL_HEADER={built}", f"CXXFLAGS_OPTIM={_UNCHECKED}"
        _make([*make, *settings, built], cmdstan, environment)
        (cmdstan / built).replace(target)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _intact(target: Path) -> bool:
    try:
        expected = target.with_suffix(".sha256").read_bytes().decode(errors="replace")
        return os.access(target, os.X_OK) and _digest(target.read_bytes()) == expected
    except OSError:
        return False


def _toolchain(cmdstan: Path, checked: bool) -> tuple[list[str], dict[str, str]]:
    """The make command and its environment."""
    # A calling make would pass its own options and variables down.
    inherited = ("MAKEFLAGS", "MFLAGS", "MAKELEVEL")
    environment = {name: value for name, value in os.environ.items() if name not in inherited}
    make = [environment.get("MAKE", "make")]
    tools = cmdstan.parent
    if compiler := conda_compiler(cmdstan):
        # Conda's TBB links only with conda's compiler. Its name and a relative path for the
        # headers keep any space in the folder's name away from make.
        environment["PATH"] = os.pathsep.join([str(tools), environment.get("PATH", os.defpath)])
        make = ["make", f"CXX={compiler.name}", "TBB_INC=../../include", "O=2"]
        make += [] if checked else [f"CXXFLAGS_PROGRAM={_UNCHECKED}"]
    return make, environment


def _compile(
    source: str, cmdstan: Path, make: list[str], environment: dict[str, str], target: Path
) -> None:
    # make cannot name a target with a space in its path, so never build in the cache itself.
    spaced = " " in tempfile.gettempdir()
    with tempfile.TemporaryDirectory(prefix="ogive-", dir=cmdstan if spaced else None) as folder:
        built = Path(folder, f"program{_SUFFIX}")
        built.with_suffix(".stan").write_text(source, encoding="utf-8")
        goal = built.relative_to(cmdstan) if spaced else built
        _make([*make, goal.as_posix()], cmdstan, environment | {"TMPDIR": folder})
        staged = target.with_suffix(".partial")
        shutil.copy(built, staged)
        target.with_suffix(".sha256").write_text(_digest(built.read_bytes()))
        staged.replace(target)


def _make(command: list[str], cmdstan: Path, environment: dict[str, str]) -> None:
    with subprocess.Popen(
        command,
        cwd=cmdstan,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        start_new_session=True,  # So that an interrupt can stop the compiler along with make.
    ) as process:
        try:
            complaints = None
            while complaints is None:
                # Python acts on a Ctrl-C that comes just before a wait only once the wait ends.
                with suppress(subprocess.TimeoutExpired):
                    complaints = process.communicate(timeout=_WAKE_SECONDS)[1]
        except BaseException:
            if os.name == "posix":
                with suppress(ProcessLookupError):
                    # Unlike SIGKILL, this lets make remove a half-written file from CmdStan.
                    os.killpg(process.pid, signal.SIGTERM)
            else:
                process.kill()
            process.wait()
            raise
    if process.returncode:
        cause = "\n".join(line[:300] for line in complaints.strip().splitlines()[-8:])
        raise BackendError(f"The CmdStan in {cmdstan} could not compile the program:\n{cause}")
