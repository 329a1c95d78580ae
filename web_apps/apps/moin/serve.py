"""A wiki with a page for each section, and below it a tagged page for each article."""

import time
from io import BytesIO

from content import ABOUT, ACCOUNTS, PASSWORD, PORT, SECTIONS, SITE, articles_in
from moin.app import create_app
from moin.user import User, create_user
from waitress import serve

app = create_app()


def write_page(name: str, text: str, author: str, tags: list[str], namespace: str = "") -> None:
    meta = {"name": [name], "namespace": namespace, "tags": tags, "userid": User(name=author).itemid}
    meta |= {"itemtype": "default", "contenttype": "text/x.moin.wiki;charset=utf-8", "rev_number": 1}
    meta |= {"action": "SAVE", "address": "127.0.0.1", "mtime": int(time.time()) - 40 * 86400}
    item = app.storage.get_item(name_exact=name, namespace=namespace)
    item.store_revision(meta, BytesIO(text.encode()), trusted=True)


with app.test_request_context(environ_base={"REMOTE_ADDR": "127.0.0.1"}):
    app.preprocess_request()
    for account in ACCOUNTS:
        create_user(account, PASSWORD, f"{account}@example.org", validate=False)
        write_page(account, f"= {account} =\n{ABOUT}\n", account, [], "users")
    home = f"= {SITE} =\n{ABOUT}\n"
    for section in SECTIONS:
        links = "".join(f" * [[{section}/{one.title}|{one.title}]]\n" for one in articles_in(section))
        home += f"== {section} ==\n{links}"
        write_page(section, f"= {section} =\n{links}", "editor", [section])
        for article in articles_in(section):
            text = f"= {article.title} =\n{article.text}\n"
            write_page(f"{section}/{article.title}", text, article.author, [section])
    write_page("UserHome", "".join(f" * [[users/{name}]]\n" for name in ACCOUNTS), "editor", [], "users")
    write_page("Home", home, "editor", [])
serve(app, listen=f"127.0.0.1:{PORT}")
