"""`ogive install-stan`."""

from argparse import Namespace

from ogive.cli import FINE
from ogive.stan.install import install_cmdstan


def run(_: Namespace) -> int:
    print(f"CmdStan is at {install_cmdstan()}")
    return FINE
