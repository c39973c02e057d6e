"""The Stan program of a Design, its data, and the CmdStan that compiles and runs it."""

from ogive.stan.inputs import data
from ogive.stan.source import program

__all__ = ["data", "program"]
