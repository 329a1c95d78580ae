"""A repository for each section, with a file and an issue for each article."""

import base64
import json
import sqlite3
from urllib.request import Request, urlopen

from content import ABOUT, PASSWORD, REPLY, SECTIONS, URL, articles_in


def encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def post(account: str, path: str, **fields: object) -> None:
    headers = {"Authorization": f"Basic {encoded(f'{account}:{PASSWORD}')}", "Content-Type": "application/json"}
    urlopen(Request(f"{URL}/api/v1/{path}", json.dumps(fields).encode(), headers)).close()


for section in SECTIONS:
    repository = f"repos/editor/{section.lower()}"
    post("editor", "user/repos", name=section.lower(), description=f"{section}. {ABOUT}")
    post("editor", f"{repository}/milestones", title=f"{section} this season")
    for article in articles_in(section):
        message, dates = f"Add {article.title}", dict.fromkeys(("author", "committer"), "2026-01-15T12:00:00Z")
        page = encoded(f"# {article.title}\n\n{article.text}\n")
        post("editor", f"{repository}/contents/{article.slug}.md", content=page, message=message, dates=dates)
        post(article.author, f"{repository}/issues", title=article.title, body=article.text)
    post("member", f"{repository}/issues/1/comments", body=REPLY)
    post("editor", f"{repository}/wiki/new", title="Home", content_base64=encoded(ABOUT))
    post("editor", f"{repository}/releases", tag_name="v1.0", name=f"{section} handbook", body=ABOUT)

# "A minute ago" would change while the recording runs, and no screen would recur.
with sqlite3.connect("data/gitea.db") as database:
    columns = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE c.name LIKE '%ated_unix'"
    for table, column in database.execute(columns).fetchall():
        database.execute(f'UPDATE "{table}" SET {column} = {column} - 40 * 86400')
