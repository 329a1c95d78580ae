"""`--detector`, and the options that apply to the one before them."""

from argparse import Action, ArgumentError, ArgumentParser, Namespace
from dataclasses import dataclass, field
from typing import Any

from .shell import setting


@dataclass
class Request:
    target: str
    settings: dict[str, str] = field(default_factory=dict)
    name: str | None = None


class _ForLastDetector(Action):
    def __call__(self, parser: ArgumentParser, namespace: Namespace, value: Any, option: str | None = None) -> None:
        if not namespace.detectors and self.dest == "name":
            namespace.name = value
        elif not namespace.detectors:
            raise ArgumentError(self, "put it after the --detector that it is for")
        elif self.dest == "name":
            namespace.detectors[-1].name = value
        else:
            namespace.detectors[-1].settings.update([value])


def add_detector_options(parser: ArgumentParser, with_name: bool) -> None:
    parser.add_argument(
        "--detector",
        dest="detectors",
        action="append",
        type=Request,
        metavar="NAME",
        help="lgwm, lgwm-mini, lgwm-harm, a control such as pixel-diff or encoder-diff, a world model such as "
        "gworld-8b, a VLM preset such as gemini-3.7-flash, PROVIDER/MODEL (openai, anthropic, google, dashscope, "
        "vllm), another package's detector, or your own as file.py:name or module:name",
    )
    about = "the --detector before it"
    parser.add_argument("--set", action=_ForLastDetector, type=setting, metavar="KEY=VALUE", help=f"for {about}")
    if with_name:
        parser.add_argument("--name", action=_ForLastDetector, metavar="ROW", help=f"the row name of {about}")
