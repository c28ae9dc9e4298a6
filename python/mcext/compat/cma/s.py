"""The shortcut that pycma's examples take from `cma.s`."""

from pprint import pprint

__all__ = ["pprint"]
