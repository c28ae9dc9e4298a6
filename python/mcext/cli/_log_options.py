"""The options of the commands that read a log, and policies for it."""

import argparse
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

import mcext
from mcext._base import checks
from mcext.cli._policy_file import load_policy, policy_names
from mcext.rl.logs.episodes import Episodes
from mcext.rl.logs.files.names import Preferred, Usual

COLUMNS = (
    *("episode", "action", "reward", "cost", "propensity", "log_propensity"),
    *("step", "done", "terminated", "truncated", "group"),
)
LISTS = ("state", "next_state", "features", "categories")
DIALECT = ("encoding", "decimal", "ignore_case")
FILES = (*DIALECT, "delimiter", "format", "span_files")


def add_log_arguments(parser: argparse.ArgumentParser, *, required: bool = True) -> None:
    """LOG and how to read it. Unless `required`, the caller adds its own argument `log`."""
    if required:
        about = "CSV, TSV, JSON Lines or Parquet files, or a glob"
        parser.add_argument("log", metavar="LOG", nargs="+", help=about)
    about = "Needed for unusual names. None says that there is no such column: --episode None "
    about += "makes each row an episode, and --state None says that there is one state."
    add = parser.add_argument_group("the log's columns", about).add_argument
    several: dict[str, Any] = {"metavar": "NAME,...", "action": "extend", "nargs": "+"}
    add("--features", **several, help="what was known before each action")
    add("--categories", **several, help="those features that only look like numbers")
    for role in ("state", "next_state"):
        add(_flag(role), metavar="NAME,...", action="append", help="several make tuples")
    for role in COLUMNS:
        add(_flag(role), metavar="NAME", type=_column, default=Usual.NAMES)

    add = parser.add_argument_group("files").add_argument
    add("--encoding", default="utf-8", help="of every text file (default: utf-8)")
    add("--decimal", choices=(".", ","), metavar="MARK", help=". or , where numbers leave it open")
    add("--delimiter", help="of the log (default: the one that fits its header)")
    add("--format", choices=("csv", "jsonl", "parquet"), help="if the log's name does not say")
    either = argparse.BooleanOptionalAction
    add("--ignore-case", action=either, help="whether nudge and NUDGE are one label")
    add("--span-files", action=either, help="whether an episode can go on in the next file")


def read_log(arguments: argparse.Namespace) -> Episodes:
    return mcext.read_episodes(arguments.log, **_pick(arguments, *LISTS, *COLUMNS, *FILES))


def read_log_policies(
    paths: Sequence[str], log: Episodes, arguments: argparse.Namespace
) -> dict[str, Any]:
    """Each policy by the name to show. Its file may use the log's names for its columns."""
    like_the_log = {r: _preferred(name) for r, name in _pick(arguments, "state", "action").items()}
    reading = like_the_log | _pick(arguments, *DIALECT)
    return {
        name: _uniform(log) if path == "uniform" else load_policy(path, **reading)
        for name, path in zip(policy_names(paths), paths, strict=True)
    }


@contextmanager
def advice_as_flags(*options: str) -> Iterator[None]:
    """Restates advice such as `state=None`, for the log's and these options, as flags."""

    def reword(match: re.Match[str]) -> str:
        name, value = match[1], match[2].strip("[]")
        if value in ("True", "False"):
            return _flag(name if value == "True" else f"no_{name}")
        return f"{_flag(name)} {'NAME' if '...' in value else value}"

    try:
        yield
    except ValueError as error:
        names = "|".join([*COLUMNS, *LISTS, *FILES, *options])
        advice = rf'(?<= )({names})=(None|True|False|"[\w.,-]+"|\[[^]]*\])'
        text = "\n".join([str(error), *getattr(error, "__notes__", ())])
        raise ValueError(re.sub(advice, reword, text)) from None


def _uniform(log: Episodes) -> Any:
    actions = [log.actions[place] for place in np.unique(log.action)]
    checks.fits_in_memory("a uniform policy", 200 * log.n_states * len(actions))
    return lambda state: dict.fromkeys(actions, 1 / len(actions))


def _pick(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    given = {name: getattr(arguments, name) for name in names}
    return {
        name: _columns(name, value) if name in LISTS else value for name, value in given.items()
    }


def _columns(role: str, words: list[str] | None) -> Any:
    if words is None:
        return () if role == "categories" else Usual.NAMES
    names = [name for word in words for name in word.split(",")]
    return _column(names[0]) if len(names) == 1 else names


def _preferred(column: Any) -> Any:
    if isinstance(column, list):
        return list(map(Preferred, column))
    return Preferred(column) if isinstance(column, str) else column


def _column(name: str) -> str | None:
    return None if name == "None" else name


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
