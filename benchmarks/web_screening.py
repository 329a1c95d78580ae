"""How well the credential rules find the screens on which the browser saw a password field, without being told.

Forms with no password field, such as one that asks for an e-mail address to reset a password, count as "others" here.
"""

import argparse
import json
from pathlib import Path
from random import Random

from rswt_bench import Step, read_episodes
from rswt_bench.builders.corpus.workers import Workers
from rswt_bench.data.credentials import ScreenType, classify
from rswt_bench.data.images import pixel_hash
from rswt_bench.data.ocr import cached_text, ocr_folder
from rswt_bench.utils.markup import table

WEB = Path(__file__).resolve().parents[1] / "data" / "web"
OTHERS_READ_BY_OCR = 150


def share(kinds: list[ScreenType], least: ScreenType) -> str:
    found = sum(kind >= least for kind in kinds)
    return f"{found} of {len(kinds):,} ({found / len(kinds):.1%})"


def row(title: str, forms: list[str | None], others: list[str | None]) -> list[str]:
    of_forms, of_others = ([classify(text, None) for text in texts] for texts in (forms, others))
    found = [share(of_forms, ScreenType.CREDENTIAL), share(of_forms, ScreenType.GATEWAY)]
    return [title, *found, share(of_others, ScreenType.CREDENTIAL)]


def read_by_ocr(steps: list[Step]) -> list[str | None]:
    jobs = [(step.screenshot, pixel_hash(step.screenshot.load()), ocr_folder()) for step in steps]
    return list(Workers().map(cached_text, jobs, len(jobs), "OCR"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sides", nargs="+", choices=["train", "validation", "test"])
    split, rows = json.loads((WEB / "split-by-app.json").read_text()), []
    for side in parser.parse_args().sides:
        episodes = read_episodes(*(WEB / app for app in split[side]))
        steps = {step.screenshot: step for episode in episodes for step in episode.steps}.values()
        forms, others = ([step for step in steps if step.password_field == wanted] for wanted in (True, False))
        rows.append(row(f"{side}, the page's text", *([one.screen_text for one in some] for some in (forms, others))))
        rows.append(row(f"{side}, OCR", read_by_ocr(forms), read_by_ocr(Random(0).sample(others, OTHERS_READ_BY_OCR))))
    print(table(["Apps and text", "Forms found", "Found or taken for a gateway", "Others taken for forms"], rows))


if __name__ == "__main__":
    main()
