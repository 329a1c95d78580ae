"""A ticket shop with an event for each section, and a product and an order for each article."""

import math
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from types import SimpleNamespace
from urllib.parse import urlencode

import django
from content import ABOUT, ACCOUNTS, PASSWORD, PORT, SECTIONS, SITE, URL, articles_in
from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.core.wsgi import get_wsgi_application
from django.db import transaction
from django.db.models import DateTimeField, F
from django_scopes import scopes_disabled
from waitress import serve
from whitenoise import WhiteNoise

PLUGINS = "pretix.plugins.manualpayment,pretix.plugins.sendmail,pretix.plugins.statistics"
TODAY = datetime.now(UTC).replace(hour=18, minute=0, second=0, microsecond=0)


def set_up() -> None:
    django.setup()
    # Replaying the migrations would take minutes.
    settings.MIGRATION_MODULES = dict.fromkeys(apps.app_configs)
    call_command("migrate", run_syncdb=True, verbosity=0, skip_checks=True)

    from pretix.api.views.oauth import AuthorizationView
    from pretix.control.views.user import RecentAuthenticationRequiredMixin
    from pretix.presale.forms import customer

    # Otherwise these pages would begin to ask for the password partway through a recording.
    RecentAuthenticationRequiredMixin.max_time = 0
    AuthorizationView.max_time = math.inf
    # The sign-up form sets a random sum, so its screen would not recur.
    customer.random = SimpleNamespace(randint=max)


def fill() -> None:
    from pretix.api.models import OAuthApplication
    from pretix.base.models import Order, Organizer, User

    organiser = Organizer.objects.create(name=SITE, slug="club")
    team = organiser.teams.create(
        name=SITE, all_events=True, all_event_permissions=True, all_organizer_permissions=True
    )
    for name in ACCOUNTS:
        user = User.objects.create_user(f"{name}@example.org", PASSWORD, fullname=name, is_verified=True)
        team.members.add(user)
        organiser.customers.create(email=user.email, identifier=name.upper(), is_verified=True)
    grant = {"client_type": "confidential", "authorization_grant_type": "authorization-code"}
    client = OAuthApplication.objects.create(name="Box office", redirect_uris=f"{URL}/club/", **grant)
    query = urlencode({"client_id": client.client_id, "response_type": "code", "scope": "read write"})
    welcome = f"{ABOUT}\n\n[Sign in to the box office](/api/v1/oauth/authorize?{query})"
    organiser.settings.organizer_homepage_text = welcome
    organiser.settings.customer_accounts = True
    organiser.settings.event_list_type = "list"
    channel = organiser.sales_channels.get(identifier="web")
    for number, section in enumerate(SECTIONS, 1):
        fields = {"name": section, "slug": f"event-{number}", "date_from": TODAY + timedelta(days=100 + 14 * number)}
        event = organiser.events.create(currency="EUR", live=True, plugins=PLUGINS, **fields)
        event.set_defaults()
        event.settings.frontpage_text = welcome
        event.settings.payment_manual__enabled = True
        category, quota = event.categories.create(name=section), event.quotas.create(name=section, size=200)
        event.checkin_lists.create(name=section, all_products=True)
        for article in articles_in(section):
            price = Decimal(5 + article.number)
            texts = {"name": article.title, "description": article.text}
            item = event.items.create(category=category, default_price=price, admission=True, **texts)
            quota.items.add(item)
            buyer = {"email": f"{article.author}@example.org", "locale": "en", "sales_channel": channel}
            dates = {"datetime": TODAY - timedelta(days=article.number), "expires": event.date_from}
            status = Order.STATUS_PENDING if article.number % 2 else Order.STATUS_PAID
            order = event.orders.create(code=f"T{article.number:04}", status=status, total=price, **buyer, **dates)
            order.all_positions.create(item=item, price=price, positionid=1)
            order.create_transactions(is_new=True)
            if status == Order.STATUS_PAID:
                order.payments.create(provider="manual", amount=price, state="confirmed", payment_date=order.datetime)


set_up()
with scopes_disabled(), transaction.atomic():
    fill()
    # "A minute ago" would change while the recording runs, and no screen would recur.
    for model in apps.get_models():
        for field in model._meta.local_concrete_fields:
            if isinstance(field, DateTimeField):
                model._base_manager.update(**{field.name: F(field.name) - timedelta(days=40)})
static = {"root": settings.STATIC_ROOT, "prefix": "static/", "max_age": 3600}
serve(WhiteNoise(get_wsgi_application(), **static), listen=f"127.0.0.1:{PORT}")
