"""A mailing list for each section, and a thread for each article. Only the API of Mailman runs, so no mail is sent."""

import os
from datetime import UTC, datetime, timedelta
from email.message import EmailMessage
from importlib import import_module
from threading import Thread
from typing import Any

from content import ABOUT, PASSWORD, REPLY, SECTIONS, Article, articles_in
from django.core.cache import cache
from django.urls import include, path
from django_site import configure, fill_and_serve
from mailman.core.initialize import initialize
from mailman_web.settings import base, mailman
from waitress import create_server

API = f"127.0.0.1:{os.environ['SPARE_PORT']}"
# The site moves every date back by 40 days, and a list's overview shows only the last 32.
TODAY = datetime.now(UTC) + timedelta(days=40)
KEPT = ("LOGIN_", "LOGOUT_", "MESSAGE_", "STATICFILES_FINDERS", "ACCOUNT_", "AUTHENTICATION_", "HAYSTACK_", "USE_")

initialize("mailman.cfg")
api = import_module("mailman.rest.wsgiapp").make_application()
Thread(target=create_server(api, listen=API, threads=1).run, daemon=True).start()
configure(
    installed=[name for name in base.INSTALLED_APPS if not name.startswith("django.contrib.")],
    middleware=[name for name in base.MIDDLEWARE if not name.startswith("django.")],
    processors=[name for name in base.TEMPLATES[0]["OPTIONS"]["context_processors"] if not name.startswith("django.")],
    **{name: value for name, value in (vars(base) | vars(mailman)).items() if name.startswith(KEPT)},
    TIME_ZONE="UTC",
    MAILMAN_REST_API_URL=f"http://{API}",
    MAILMAN_REST_API_USER="restadmin",
    MAILMAN_REST_API_PASS=PASSWORD,
    POSTORIUS_TEMPLATE_BASE_URL=os.environ["URL"],
    HYPERKITTY_ENABLE_GRAVATAR=False,
    HAYSTACK_SIGNAL_PROCESSOR="haystack.signals.RealtimeSignalProcessor",
    ACCOUNT_RATE_LIMITS=False,
    Q_CLUSTER=mailman.Q_CLUSTER | {"sync": True},
    STATIC_ROOT="static",
    COMPRESS_PRECOMPILERS=[("text/x-scss", "pysassc -t compressed {infile} {outfile}")],
    # The style sheet is compiled at the first request.
    WHITENOISE_AUTOREFRESH=True,
)
urlpatterns = [
    path("mailman3/", include("postorius.urls")),
    path("archives/", include("hyperkitty.urls")),
    path("", include("django_mailman3.urls")),
    path("accounts/", include("allauth.urls")),
]


def mail(article: Article, is_reply: bool) -> EmailMessage:
    message, author = EmailMessage(), "member" if is_reply else article.author
    message["From"] = f"{author} <{author}@example.org>"
    message["Subject"] = f"Re: {article.title}" if is_reply else article.title
    message["Date"] = TODAY - timedelta(days=8 + article.number, hours=1 if is_reply else 3)
    message["Message-ID"] = f"<{article.slug}.{int(is_reply)}@example.org>"
    if is_reply:
        message["In-Reply-To"] = f"<{article.slug}.0@example.org>"
    message.set_content(REPLY if is_reply else article.text)
    return message


def fill(users: dict[str, Any]) -> None:
    from allauth.account.models import EmailAddress
    from django_mailman3.lib.mailman import get_mailman_client
    from hyperkitty.lib.incoming import add_to_list
    from hyperkitty.models import LastView, MailingList
    from hyperkitty.models import Thread as Discussion

    domain = get_mailman_client().create_domain("example.org")
    for user in users.values():
        EmailAddress.objects.create(user=user, email=user.email, verified=True, primary=True)
    for section in SECTIONS:
        mailing_list = domain.create_list(section.lower())
        mailing_list.settings.update({"description": ABOUT, "send_welcome_message": False})
        mailing_list.settings.save()
        for name, user in users.items():
            mailing_list.subscribe(user.email, name, pre_verified=True, pre_confirmed=True)
        mailing_list.add_owner(users["member"].email)
        for article in articles_in(section):
            for is_reply in (False, True):
                add_to_list(mailing_list.fqdn_listname, mail(article, is_reply))
        MailingList.objects.get(name=mailing_list.fqdn_listname).update_from_mailman()
    # Reading an unread thread would change every list that shows it.
    LastView.objects.bulk_create(LastView(thread=one, user=users["member"]) for one in Discussion.objects.all())
    LastView.objects.update(view_date=TODAY)
    cache.clear()


fill_and_serve(fill)
