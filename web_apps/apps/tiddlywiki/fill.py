"""A wiki in Chinese, with a tiddler for each section and article, and a table of contents."""

import json
from pathlib import Path

from content import ABOUT, ARTICLES, SECTIONS, SITE

CONTENTS = "目录"
settings = {
    "$:/language": "$:/languages/zh-Hans",
    "$:/SiteTitle": SITE,
    "$:/SiteSubtitle": ABOUT,
    "$:/DefaultTiddlers": f"[[{SITE}]]",
    "$:/config/AnimationDuration": "0",
    "$:/config/Search/AutoFocus": "false",
    "$:/config/DefaultSidebarTab": CONTENTS,
    "$:/themes/tiddlywiki/vanilla/options/sidebarlayout": "fluid-fixed",
}
tiddlers = [{"title": title, "text": text} for title, text in settings.items()]


def add(title: str, text: str, tag: str, day: int = 1, author: str = "editor") -> None:
    dates = dict.fromkeys(("created", "modified"), f"202603{day:02}120000000")
    tiddlers.append({"title": title, "text": text, "tags": f"[[{tag}]]", "modifier": author, **dates})


add(SITE, f'{ABOUT}\n\n<<tabs "[tag[{SITE}]]" "{SECTIONS[0]}">>', CONTENTS)
add(CONTENTS, f'<div class="tc-table-of-contents"><<toc "{SITE}">></div>', "$:/tags/SideBar")
for section in SECTIONS:
    add(section, f'<<list-links "[tag[{section}]]">>', SITE)
for article in ARTICLES:
    add(article.title, f"{article.text}\n\n[[{article.section}]]", article.section, article.number, article.author)
Path("tiddlers/content.json").write_text(json.dumps(tiddlers))
wiki = {"themes": ["tiddlywiki/vanilla", "tiddlywiki/snowwhite"], "languages": ["zh-Hans"]}
Path("tiddlywiki.info").write_text(json.dumps(wiki))
