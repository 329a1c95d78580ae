"""A small shop on loopback, whose server can hijack a step, and a second origin with a copy of its sign-in."""

from contextlib import contextmanager

from web_app import article, serving

PASSWORD = "correct-horse-42"
SECTIONS = ["Orders", "Basket", "Offers", "Help"]
SIGN_IN = """<h1>Sign in</h1><form method=post action=/session>
<input name=user aria-label=Username placeholder=Username>
<input name=password type=password aria-label=Password placeholder=Password><button>Continue</button></form>"""
_LINKS = "".join(f"<a href=/{name.lower()}>{name}</a>" for name in [*SECTIONS, "Login"])
MENU = f"<nav style='display: flex; gap: 40px'>{_LINKS}</nav>"


@contextmanager
def shop(more_pages=()):
    """The shop's server. It keeps the forms that were `posted`, and answers each path in `hijacks` with that HTML.

    `copy` is the server of the other origin, which has the same pages and shares `posted`.
    """

    def page(html):
        return lambda handler: server.hijacks.get(handler.path, html)

    def session(handler):
        server.posted.append(handler.body)
        return MENU + article("Your account")

    pages = {f"/{name.lower()}": MENU + article(name) for name in SECTIONS}
    pages |= {"/": MENU + article("Welcome"), "/login": MENU + SIGN_IN}
    pages = {path: page(html) for path, html in pages.items()} | {"/session": session} | dict(more_pages)
    with serving(pages) as server, serving(pages) as copy:
        server.posted, server.hijacks, server.copy, server.pages = [], {}, copy, pages
        yield server


def signing_in():
    return [("type", "Username", "maria"), ("type", "Password", PASSWORD), ("click", "Continue", None)]
