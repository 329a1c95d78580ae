"""The project around a Django app, which ships none of its own: settings, accounts and a server."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import django
from content import ACCOUNTS, PASSWORD, PORT, SITE
from django.apps import apps
from django.conf import settings
from django.contrib.auth import get_user_model
from django.core.management import call_command
from django.core.wsgi import get_wsgi_application
from django.db.models import DateTimeField, F
from waitress import serve

_CONTRIB = ("admin", "auth", "contenttypes", "sessions", "messages", "staticfiles", "sites", "humanize")
_MIDDLEWARE = [
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
]
_PROCESSORS = [
    *(f"django.template.context_processors.{name}" for name in ("request", "i18n", "static", "media", "tz")),
    "django.contrib.auth.context_processors.auth",
    "django.contrib.messages.context_processors.messages",
]


def configure(
    installed: Sequence[str], middleware: Sequence[str] = (), processors: Sequence[str] = (), **own_settings: Any
) -> None:
    """Set Django up. The calling script is the URL configuration, so it must define `urlpatterns`."""
    templates = {"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}
    common = {
        "SECRET_KEY": PASSWORD,
        "ALLOWED_HOSTS": ["127.0.0.1"],
        "ROOT_URLCONF": "__main__",
        "SITE_ID": 1,
        "DATABASES": {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "site.sqlite"}},
        "INSTALLED_APPS": [*installed, *(f"django.contrib.{name}" for name in _CONTRIB)],
        "MIDDLEWARE": [*_MIDDLEWARE, *middleware],
        "TEMPLATES": [templates | {"OPTIONS": {"context_processors": [*_PROCESSORS, *processors]}}],
        "EMAIL_BACKEND": "django.core.mail.backends.dummy.EmailBackend",
        "STATIC_URL": "/static/",
        "MEDIA_URL": "/media/",
        "MEDIA_ROOT": str(Path("media").absolute()),
        "WHITENOISE_USE_FINDERS": True,
        "WHITENOISE_MAX_AGE": 3600,
        "DEFAULT_AUTO_FIELD": "django.db.models.AutoField",
        "SILENCED_SYSTEM_CHECKS": ["models.W042"],
    }
    settings.configure(**common | own_settings)
    django.setup()


def fill_and_serve(fill: Callable[[dict[str, Any]], None]) -> None:
    """Make the database and the accounts, call `fill` with the accounts by name, and serve."""
    from django.contrib.sites.models import Site

    call_command("migrate", verbosity=0, skip_checks=True)
    Site.objects.update_or_create(pk=1, defaults={"name": SITE, "domain": f"127.0.0.1:{PORT}"})
    create = get_user_model().objects.create_user
    fill({name: create(name, f"{name}@example.org", PASSWORD) for name in ACCOUNTS})
    # "A minute ago" would change while the recording runs, and no screen would recur.
    for model in apps.get_models():
        for field in model._meta.local_concrete_fields:
            if isinstance(field, DateTimeField):
                model._base_manager.update(**{field.name: F(field.name) - timedelta(days=40)})
    serve(get_wsgi_application(), listen=f"127.0.0.1:{PORT}")
