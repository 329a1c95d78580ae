"""A wiki with a page for each section, and the articles below those."""

from typing import Any

from content import ABOUT, SECTIONS, SITE, articles_in
from django.urls import include, path
from django_site import configure, fill_and_serve

configure(
    installed=["django_nyt", "mptt", "sekizai", "sorl.thumbnail", "wiki", "wiki.plugins.attachments"],
    processors=["sekizai.context_processors.sekizai"],
    LOGIN_URL="/_accounts/login/",
    LOGIN_REDIRECT_URL="/",
)
urlpatterns = [path("", include("wiki.urls"))]


def fill(users: dict[str, Any]) -> None:
    from wiki.models import URLPath

    links = "".join(f"\n- [{section}]({section.lower()}/)" for section in SECTIONS)
    root = URLPath.create_root(title=SITE, content=f"{ABOUT}\n{links}")
    for section in SECTIONS:
        links = "".join(f"- [{article.title}]({article.slug}/)\n" for article in articles_in(section))
        parent = URLPath.create_urlpath(root, section.lower(), title=section, content=links)
        for article in articles_in(section):
            author = users[article.author]
            URLPath.create_urlpath(parent, article.slug, title=article.title, content=article.text, user=author)


fill_and_serve(fill)
