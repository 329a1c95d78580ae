"""Wagtail's admin, with a page, an image and a document for each article. The site has no public side."""

from io import BytesIO
from typing import Any

from content import ABOUT, SECTIONS, SITE, URL, Article, articles_in
from django.contrib.auth.signals import user_logged_in
from django.core.files.base import ContentFile
from django.core.management import call_command
from django.db import connection
from django.urls import include, path
from django.views.static import serve
from django_site import configure, fill_and_serve
from PIL import Image, ImageOps

PARTS = ["contrib.redirects", "contrib.search_promotions", "sites", "users", "documents", "images", "search", "admin"]
configure(
    installed=[*(f"wagtail.{part}" for part in PARTS), "wagtail", "modelcluster", "taggit", "django_filters"],
    TIME_ZONE="UTC",
    WAGTAIL_SITE_NAME=SITE,
    WAGTAILADMIN_BASE_URL=URL,
    WAGTAIL_GRAVATAR_PROVIDER_URL=None,
    WAGTAIL_ENABLE_UPDATE_CHECK=False,
    WAGTAIL_ENABLE_WHATS_NEW_BANNER=False,
    WAGTAIL_AUTOSAVE_INTERVAL=0,
    WAGTAIL_EDITING_SESSION_PING_INTERVAL=0,
)
# The list of users would count the minutes since the sign-in.
user_logged_in.disconnect(dispatch_uid="update_last_login")


def page_type() -> Any:
    from wagtail.fields import RichTextField
    from wagtail.models import Page

    class ArticlePage(Page):
        body = RichTextField(blank=True)
        content_panels = (*Page.content_panels, "body")
        preview_modes = ()

        class Meta:
            app_label = "wagtailcore"

    return ArticlePage


ArticlePage = page_type()
urlpatterns = [
    path("admin/", include("wagtail.admin.urls")),
    path("documents/", include("wagtail.documents.urls")),
    path("media/<path:path>", serve, {"document_root": "media"}),
]


def picture_of(article: Article) -> ContentFile:
    hue, file = 47 * article.number % 360, BytesIO()
    gradient = Image.radial_gradient("L").resize((480, 360))
    ImageOps.colorize(gradient, f"hsl({hue}, 60%, 65%)", f"hsl({hue}, 50%, 20%)").save(file, "JPEG")
    return ContentFile(file.getvalue(), f"{article.slug}.jpg")


def add_page(parent: Any, title: str, text: str, user: Any, is_draft: bool = False) -> Any:
    page = parent.add_child(instance=ArticlePage(title=title, body=f"<p>{text}</p>", owner=user, live=False))
    revision = page.save_revision(user=user, log_action=True)
    if is_draft:
        page.get_workflow().start(page, user)
    else:
        revision.publish(user=user)
    return ArticlePage.objects.get(pk=page.pk)


def fill(users: dict[str, Any]) -> None:
    from wagtail.contrib.redirects.models import Redirect
    from wagtail.documents.models import Document
    from wagtail.images.models import Image as Picture
    from wagtail.models import Collection, Page, Site

    with connection.schema_editor() as editor:
        editor.create_model(ArticlePage)
    for user in users.values():
        user.is_superuser = True
        user.save()
    home = add_page(Page.get_first_root_node(), SITE, ABOUT, users["editor"])
    Site.objects.update(root_page=home)
    Page.objects.get(slug="home").delete()
    for section in SECTIONS:
        parent = add_page(home, section, ABOUT, users["editor"])
        collection = Collection.get_first_root_node().add_child(name=section)
        for article in articles_in(section):
            page = add_page(parent, article.title, article.text, users[article.author], article.number % 5 == 0)
            Redirect.add_redirect(f"/{article.slug}", page)
            fields = {"title": article.title, "collection": collection}
            Picture.objects.create(file=picture_of(article), description=article.text, **fields).tags.add(section)
            Document.objects.create(file=ContentFile(article.text, f"{article.slug}.txt"), **fields)
    call_command("update_index", verbosity=0)


fill_and_serve(fill)
