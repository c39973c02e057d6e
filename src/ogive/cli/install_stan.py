"""`ogive install-stan`."""

from argparse import Namespace

from ogive.cli import FINE
from ogive.stan.build import precompile_headers
from ogive.stan.install import install_cmdstan


def run(_: Namespace) -> int:
    cmdstan = install_cmdstan()
    print(f"CmdStan is at {cmdstan}")
    precompile_headers(cmdstan)
    return FINE
