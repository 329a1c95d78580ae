"""A forum with a category for each section, and a topic for each article."""

from typing import Any

from content import ABOUT, REPLY, SECTIONS, SITE, articles_in
from django.urls import include, path
from django_site import configure, fill_and_serve

PARTS = {
    "core": [],
    "admin": [],
    "search": [],
    "user": ["admin", "auth"],
    "category": ["admin"],
    "topic": ["admin", "favorite", "moderate", "notification", "private", "unread"],
    "comment": ["bookmark", "flag", "flag.admin", "history", "like", "poll"],
}
MEMORY = {"BACKEND": "django.core.cache.backends.locmem.LocMemCache"}
configure(
    installed=[
        *(f"spirit.{part}" for part in PARTS),
        *(f"spirit.{part}.{inner}" for part in PARTS for inner in PARTS[part]),
        "djconfig",
        "haystack",
    ],
    middleware=["djconfig.middleware.DjConfigMiddleware"],
    processors=["djconfig.context_processors.config"],
    CACHES={"default": MEMORY, "st_rate_limit": MEMORY | {"TIMEOUT": None}},
    HAYSTACK_CONNECTIONS={"default": {"ENGINE": "haystack.backends.whoosh_backend.WhooshEngine", "PATH": "index"}},
    HAYSTACK_SIGNAL_PROCESSOR="spirit.search.signals.RealtimeSignalProcessor",
    LOGIN_URL="spirit:user:auth:login",
    LOGIN_REDIRECT_URL="spirit:index",
    ST_SITE_URL="/",
)
urlpatterns = [path("", include("spirit.urls"))]


def fill(users: dict[str, Any]) -> None:
    from djconfig.models import Config
    from spirit.category.models import Category
    from spirit.comment.models import Comment
    from spirit.topic.models import Topic

    Config.objects.create(key="site_name", value=SITE)
    for section in SECTIONS:
        category = Category.objects.create(title=section, description=ABOUT)
        for article in articles_in(section):
            author = users[article.author]
            topic = Topic.objects.create(user=author, category=category, title=article.title, comment_count=2)
            for user, text in ((author, article.text), (users["member"], REPLY)):
                Comment.objects.create(user=user, topic=topic, comment=text, comment_html=text)


fill_and_serve(fill)
