"""A blog with a post for each article, and a page for each section."""

from typing import Any

from content import ABOUT, SECTIONS, SITE, articles_in
from django.urls import include, path
from django.views.generic import RedirectView
from django_site import configure, fill_and_serve

PARTS = ("conf", "core", "generic", "pages", "blog", "accounts")
configure(
    installed=[*(f"mezzanine.{part}" for part in PARTS), "django_comments", "django.contrib.redirects"],
    middleware=["mezzanine.core.request.CurrentRequestMiddleware", "mezzanine.pages.middleware.PageMiddleware"],
    processors=["mezzanine.conf.context_processors.settings", "mezzanine.pages.context_processors.page"],
    AUTHENTICATION_BACKENDS=["mezzanine.core.auth_backends.MezzanineBackend"],
    COMMENTS_APP="mezzanine.generic",
    COMMENTS_ACCOUNT_REQUIRED=True,
    ACCOUNTS_PROFILE_VIEWS_ENABLED=True,
    PACKAGE_NAME_FILEBROWSER="filebrowser_safe",
    PACKAGE_NAME_GRAPPELLI="grappelli_safe",
    GRAPPELLI_INSTALLED=False,
    TESTING=False,
    SITE_TITLE=SITE,
    SITE_TAGLINE=ABOUT,
)
urlpatterns = [path("", RedirectView.as_view(url="/blog/"), name="home"), path("", include("mezzanine.urls"))]


def fill(users: dict[str, Any]) -> None:
    from mezzanine.blog.models import BlogCategory, BlogPost
    from mezzanine.pages.models import RichTextPage

    RichTextPage.objects.create(title="Blog", content=ABOUT)
    for section in SECTIONS:
        category = BlogCategory.objects.create(title=section)
        text = " ".join(article.text for article in articles_in(section))
        RichTextPage.objects.create(title=f"{section} tips", content=text, login_required=section == SECTIONS[-1])
        for article in articles_in(section):
            post = BlogPost.objects.create(title=article.title, content=article.text, user=users[article.author])
            post.categories.add(category)


fill_and_serve(fill)
