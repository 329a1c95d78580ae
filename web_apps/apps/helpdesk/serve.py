"""A help desk with a queue for each section, and a ticket and an answer for each article."""

from typing import Any

from content import ABOUT, SECTIONS, articles_in
from django.urls import include, path
from django_site import configure, fill_and_serve

configure(
    installed=["helpdesk", "rest_framework"],
    HELPDESK_TEAMS_MODE_ENABLED=False,
    HELPDESK_SHOW_CHANGE_PASSWORD=True,
    LOGIN_URL="/login/",
    LOGIN_REDIRECT_URL="/dashboard/",
)
urlpatterns = [path("", include("helpdesk.urls"))]


def fill(users: dict[str, Any]) -> None:
    from helpdesk.models import KBCategory, KBItem, Queue, Ticket

    users["member"].is_staff = True
    users["member"].save()
    for section in SECTIONS:
        names = {"title": section, "slug": section.lower()}
        queue = Queue.objects.create(**names, allow_public_submission=True)
        category = KBCategory.objects.create(**names, name=section, description=ABOUT, queue=queue)
        for article in articles_in(section):
            owner = users[article.author]
            Ticket.objects.create(queue=queue, title=article.title, description=article.text, assigned_to=owner)
            KBItem.objects.create(category=category, title=article.title, question=article.title, answer=article.text)


fill_and_serve(fill)
