"""A library with a book for each article, which guests may browse."""

import sqlite3
import sys
from datetime import datetime
from pathlib import Path

import calibreweb
from content import ARTICLES, PORT, SECTIONS, SITE
from sqlalchemy import Float, create_engine, event

sys.path.insert(0, calibreweb.__path__[0])
from cps.db import Base, Books

engine = create_engine("sqlite:///metadata.db")
event.listen(engine, "connect", lambda connection, _: connection.execute("ATTACH 'metadata.db' AS calibre"))
Books.__table__.c.series_index.type = Float()
Base.metadata.create_all(engine)
with sqlite3.connect("metadata.db") as library:

    def add(table: str, **row: object) -> None:
        marks = ", ".join("?" * len(row))
        library.execute(f"INSERT OR IGNORE INTO {table} ({', '.join(row)}) VALUES ({marks})", list(row.values()))

    add("library_id", uuid="library")
    for article in ARTICLES:
        book, section = article.number, SECTIONS.index(article.section) + 1
        date, author = str(datetime(2000 + book, 3, 1)), f"{article.section} committee"
        names = {"title": article.title, "sort": article.title, "author_sort": author, "path": article.slug}
        dates = {"timestamp": date, "pubdate": date, "last_modified": date}
        add("books", id=book, uuid=article.slug, series_index=book, has_cover=0, **names, **dates)
        add("comments", book=book, text=article.text)
        add("authors", id=section, name=author, sort=author, link="")
        add("tags", id=section, name=article.section)
        add("series", id=section, name=f"{article.section} guides", sort=article.section)
        add("books_authors_link", book=book, author=section)
        add("books_tags_link", book=book, tag=section)
        add("books_series_link", book=book, series=section)
with sqlite3.connect("app.db") as settings:
    settings.execute(
        "UPDATE settings SET config_calibre_dir = ?, config_port = ?, config_calibre_web_title = ?, "
        "config_anonbrowse = 1, config_public_reg = 1, config_random_books = 0, config_session = 0",
        (str(Path.cwd()), PORT, SITE),
    )
    # The bits of the role allow changing one's password and shelves. Those of the side bar show all but random books.
    settings.execute("UPDATE user SET name = 'member', email = 'member@example.org', role = 80 WHERE name = 'admin'")
    settings.execute("UPDATE user SET sidebar_view = ?", (2**18 - 1 - 32 - 1,))
