"""The `rswt` command, which lists the subcommands and runs one."""

import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from importlib.metadata import entry_points, version

# Each entry point is a `main(argv) -> int`, whose docstring is its line in the list.
ENTRY_POINTS = "rswt_bench.commands"


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    commands = {point.name: point for point in entry_points(group=ENTRY_POINTS)}
    if arguments and arguments[0] in commands:
        return int(commands[arguments[0]].load()(arguments[1:]))

    parser = ArgumentParser(
        prog="rswt",
        description="Build benchmarks of GUI transitions, score detectors on them, and rank the results.",
        epilog="Run rswt COMMAND --help for a command's options.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"rswt {version('rswt-bench')}")
    listed = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, point in sorted(commands.items()):
        listed.add_parser(name, help=point.load().__doc__)
    parser.parse_args(arguments)
    parser.print_help()
    return 0
