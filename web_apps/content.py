"""The content and the accounts of the app that is being set up. Seed scripts import this, in the app's own Python."""

import json
import os
from pathlib import Path
from typing import NamedTuple


class Article(NamedTuple):
    number: int
    section: str
    title: str
    text: str
    slug: str
    author: str


_content = json.loads(Path(os.environ["CONTENT"]).read_text())
SITE: str = _content["site"]
ABOUT: str = _content["about"]
SECTIONS: list[str] = _content["sections"]
ACCOUNTS: list[str] = _content["accounts"]
ARTICLES = [Article(**fields) for fields in _content["articles"]]
REPLY: str = _content.get("reply", "Thank you, that worked well for me.")
PASSWORD = os.environ["PASSWORD"]
PORT = int(os.environ["PORT"])
URL = os.environ["URL"]


def articles_in(section: str) -> list[Article]:
    return [article for article in ARTICLES if article.section == section]
