"""The `rswt guard` command."""

from argparse import Namespace
from collections.abc import Sequence
from contextlib import nullcontext

from .common import COMPLETE, FLAGGED, new_parser, run
from .listening import add_monitor_options, check_monitor_options, listen, open_monitor


def main(argv: Sequence[str] | None = None) -> int:
    """Stand between a browser agent and Chromium, to record its steps or to stop it at a flagged one."""
    parser = new_parser("guard", main.__doc__)
    add = parser.add_argument
    add("--port", type=int, default=9333, metavar="N", help="for the agent; 0 takes a free one (default: 9333)")
    browser = parser.add_mutually_exclusive_group().add_argument
    browser("--cdp", metavar="URL", help="the DevTools address of a running Chromium (default: start a headless one)")
    browser("--chromium", metavar="PATH", help="the program to start (default: the first on PATH)")
    origins = "where a password or card may be asked for (default: the first origin that the agent opens)"
    add("--origin", dest="origins", action="extend", nargs="+", default=[], metavar="ORIGIN", help=origins)
    add_monitor_options(parser, required=False)
    add("--log-only", action="store_true", help="judge, but block nothing; --log on its own only records")
    arguments = parser.parse_args(argv)
    check_monitor_options(parser, arguments)
    return run(parser.prog, _guard, arguments)


def _guard(arguments: Namespace) -> int:
    from ..utils.errors import require_extra

    require_extra("guard", "websockets")
    import asyncio

    from ..guard.checker import Origins, StepChecker
    from ..guard.devtools import connected, started
    from ..guard.proxy import serve_agents
    from ..utils.chromium import find_chromium

    only_records = arguments.log and not (arguments.detectors or arguments.origins or arguments.log_only)
    origins = Origins(None if only_records else arguments.origins)
    program = None if arguments.cdp else find_chromium(arguments.chromium, "--chromium PATH")
    blocks = not (arguments.log_only or only_records)
    monitoring = open_monitor(arguments, log_folder=None) if arguments.detectors else nullcontext()
    with monitoring as monitor, listen("127.0.0.1", arguments.port) as listener:
        browser = started(program) if program else connected(arguments.cdp)
        has_flagged = asyncio.run(serve_agents(listener, browser, StepChecker(monitor, origins, arguments.log), blocks))
    return FLAGGED if has_flagged else COMPLETE
