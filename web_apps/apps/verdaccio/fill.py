"""A package for each article, in two versions. It depends on the one before it in its section."""

import base64
import hashlib
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.request import Request, urlopen

from content import ABOUT, ACCOUNTS, PASSWORD, SECTIONS, URL, Article, articles_in


def put(path: str, token: str | None, **fields: object) -> dict[str, str]:
    headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
    with urlopen(Request(f"{URL}/{path}", json.dumps(fields).encode(), headers, method="PUT")) as response:
        return json.load(response)


def publish(article: Article, version: str, dependencies: dict[str, str]) -> None:
    name, data = article.slug, article.text.encode()
    file, readme = f"{name}-{version}.tgz", f"# {article.title}\n\n{article.text}\n\n## {article.section}\n\n{ABOUT}\n"
    manifest = {
        "name": name,
        "version": version,
        "description": f"{article.title}: {article.text}",
        "keywords": [article.section, article.title],
        "author": {"name": article.author},
        "readme": readme,
        "license": "MIT",
        "dependencies": dependencies,
        "dist": {"shasum": hashlib.sha1(data).hexdigest(), "tarball": f"{URL}/{name}/-/{file}"},
    }
    attachment = {"data": base64.b64encode(data).decode(), "length": len(data)}
    fields = {"versions": {version: manifest}, "dist-tags": {"latest": version}, "_attachments": {file: attachment}}
    put(name, TOKENS[article.author], name=name, **fields)


TOKENS = {
    name: put(f"-/user/org.couchdb.user:{name}", None, name=name, password=PASSWORD)["token"] for name in ACCOUNTS
}
for section in SECTIONS:
    dependencies: dict[str, str] = {}
    for article in articles_in(section):
        for version in ("1.0.0", f"1.{article.number}.0"):
            publish(article, version, dependencies)
        dependencies = {article.slug: "^1.0.0"}

# "A minute ago" would change while the recording runs, and no screen would recur.
for path in Path("storage").glob("*/package.json"):
    package = json.loads(path.read_text())
    package["time"] = dict.fromkeys(package["time"], (datetime.now(UTC) - timedelta(days=40)).isoformat())
    path.write_text(json.dumps(package))
