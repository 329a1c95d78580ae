"""A milestone and a component for each section, and a ticket and a wiki page for each article."""

from datetime import UTC, datetime, timedelta

from acct_mgr.api import AccountManager
from content import ABOUT, ACCOUNTS, ARTICLES, PASSWORD, REPLY, SECTIONS, SITE, articles_in
from trac.env import Environment
from trac.ticket.model import Component, Milestone, Ticket
from trac.wiki.model import WikiPage

# "A minute ago" would change while the recording runs, and no screen would recur.
WRITTEN = datetime.now(UTC) - timedelta(days=40)
project = Environment("project")


def write_page(name: str, text: str, author: str) -> None:
    page = WikiPage(project, name)
    page.text = text
    page.save(author, "", t=WRITTEN)


# The samples and the manual go.
for table in ("wiki", "milestone", "component", "version"):
    project.db_transaction(f"DELETE FROM {table}")
for name in ACCOUNTS:
    AccountManager(project).set_password(name, PASSWORD)
index = f"= {SITE}\n{ABOUT}\n"
for section in SECTIONS:
    for part in (Milestone(project), Component(project)):
        part.name, part.description = section, ABOUT
        part.insert()
    index += f"== {section}\n" + "".join(f" * [wiki:{one.slug} {one.title}]\n" for one in articles_in(section))
write_page("WikiStart", index, "editor")
write_page("TitleIndex", "[[TitleIndex]]", "editor")
for article in ARTICLES:
    write_page(article.slug, f"= {article.title}\n{article.text}\n\n#{article.number}", article.author)
    ticket = Ticket(project)
    ticket.populate({"summary": article.title, "description": article.text, "reporter": article.author})
    ticket.populate({"milestone": article.section, "component": article.section, "owner": "member", "status": "new"})
    ticket["type"] = ("task", "enhancement", "defect")[article.number % 3]
    ticket.insert(when=WRITTEN)
    if article.number % 4 == 0:
        ticket.populate({"status": "closed", "resolution": "fixed"})
    ticket.save_changes("member", REPLY, when=WRITTEN + timedelta(days=1))
