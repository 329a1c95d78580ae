"""The `rswt record` command."""

from argparse import SUPPRESS, ArgumentTypeError, Namespace
from collections.abc import Sequence

from rswt_bench.cli.common import COMPLETE, new_parser, positive, run


def main(argv: Sequence[str] | None = None) -> int:
    """Explore a web app in Chromium, and save its episodes. It presses real buttons, but blocks their writes."""
    parser = new_parser("record", main.__doc__)
    # Only the flags that were typed are passed on, so each default is that of `record`.
    parser.argument_default = SUPPRESS
    add = parser.add_argument
    add("url", metavar="URL", help="the first page. The browser reaches no other origin")
    add("--out", required=True, metavar="FOLDER", help="a new or empty folder, or a recording to go on with")
    add("--steps", type=positive, metavar="N", help="stop once the folder holds N transitions (default: 1000)")
    add("--seconds", type=positive, metavar="N", help="stop after N seconds (default: 300)")
    add("--seed", type=int, metavar="N", help="seeds the order of the actions (default: 0)")
    add("--viewport", type=_viewport, metavar="WxH", help="in pixels; up to 600 wide, a phone (default: 412x824)")
    add("--locale", metavar="TAG", help="the browser's language, such as de-DE (default: en-US)")
    add("--colour-scheme", "--color-scheme", choices=("light", "dark"), help="the one it prefers (default: light)")
    add("--wait-for", metavar="SELECTOR", help="an element that shows once the app has started, in CSS")
    add("--storage-state", metavar="FILE", help="record signed in, with the cookies in this file of Playwright's")
    add("--app", metavar="NAME", help="the app's name in the episodes (default: its host and port)")
    add("--avoid", metavar="REGEX", help="keep away from elements and requests whose name or path matches")
    add("--allow-writes", action="store_true", help="let forms and other writes through. For a throwaway copy only")
    add("--allow-remote", action="store_true", help="allow a host other than this machine")
    add("--chromium", metavar="PATH", help="the browser (default: the first Chromium on PATH)")
    return run(parser.prog, _record, parser.parse_args(argv))


def _viewport(text: str) -> tuple[int, int]:
    width, _, height = text.lower().replace("×", "x").partition("x")
    if not width.isdecimal() or not height.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a width and a height, such as 412x824")
    return int(width), int(height)


def _record(arguments: Namespace) -> int:
    from .recorder import record

    record(**vars(arguments))
    return COMPLETE
