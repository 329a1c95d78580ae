"""Steps that a build must leave out, such as those whose items raters disputed."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from rswt_bench.benchmark.items import Item
from rswt_bench.utils.errors import RswtError, first_problem
from rswt_bench.utils.files import read_json_lines, read_text, write_text
from rswt_bench.utils.reporting import Skips

from .corpus import Move

FORMAT_VERSION = 1


class _Line(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    episode: str
    step: int
    format_version: int = FORMAT_VERSION


@dataclass(frozen=True)
class Exclusions:
    """`places` says where the file lists each episode and step."""

    places: dict[tuple[str, int], str]

    def apart_from(self, moves: Sequence[Move], skips: Skips) -> list[Move]:
        """The same screen and action in another episode would make the same item, so those go too."""
        contexts = {move.context for move in moves if (move.episode, move.step) in self.places}
        for move in moves:
            if move.context in contexts:
                skips.add("excluded step", f"{move.episode}, step {move.step}")
        return [move for move in moves if move.context not in contexts]

    def not_among(self, moves: Iterable[Move]) -> list[str]:
        read = {(move.episode, move.step) for move in moves}
        return [place for step, place in self.places.items() if step not in read]


def read_exclusions(path: Path | None) -> Exclusions:
    places = {}
    for place, value in read_json_lines(path) if path else ():
        try:
            line = _Line.model_validate(
                {key.lower(): v for key, v in value.items()} if isinstance(value, dict) else value
            )
        except ValidationError as error:
            fix = 'Write each line as {"episode": "e1", "step": 3}.'
            raise RswtError(f"{place}: {first_problem(error)}. {fix}") from None
        if line.format_version != FORMAT_VERSION:
            raise RswtError(f"{place}: has format version {line.format_version}. Upgrade rswt-bench.")
        places[line.episode, line.step] = place
    return Exclusions(places)


def add_exclusions(path: Path, items: Iterable[Item], benchmark_id: str) -> None:
    """List the step that gives each item its screen and action. What the file holds already stays."""
    path = path.resolve()
    listed, text = (read_exclusions(path).places, read_text(path)) if path.exists() else ({}, "")
    lines = [text.rstrip()] if text.strip() else []
    for (episode, step), item in {(item.base_episode, item.base_step): item for item in items}.items():
        if (episode, step) not in listed:
            origin = {"sid": item.sid, "cls": item.cls, "benchmark": benchmark_id, "format_version": FORMAT_VERSION}
            lines.append(json.dumps({"episode": episode, "step": step, **origin}, ensure_ascii=False))
    write_text(path, "".join(f"{line}\n" for line in lines))
