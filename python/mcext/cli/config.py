"""Print the versions, the build and the CPU level in use."""

import argparse

import mcext


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(arguments: argparse.Namespace) -> None:
    mcext.show_config()
