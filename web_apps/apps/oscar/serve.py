"""A shop with a product for each article."""

from typing import Any

import oscar
from content import ARTICLES, SITE
from django.apps import apps
from django.urls import include, path
from django_site import configure, fill_and_serve
from oscar import defaults

configure(
    installed=[
        "django.contrib.flatpages",
        *(app for app in oscar.INSTALLED_APPS if "contrib" not in app),
        "sorl.thumbnail",
    ],
    middleware=["oscar.apps.basket.middleware.BasketMiddleware"],
    processors=[
        "oscar.apps.search.context_processors.search_form",
        "oscar.apps.checkout.context_processors.checkout",
        "oscar.apps.communication.notifications.context_processors.notifications",
        "oscar.core.context_processors.metadata",
    ],
    **{name: value for name, value in vars(defaults).items() if name.isupper()} | {"OSCAR_SHOP_NAME": SITE},
    LANGUAGES=[("en-us", "English")],
    AUTHENTICATION_BACKENDS=["oscar.apps.customer.auth_backends.EmailBackend"],
    HAYSTACK_CONNECTIONS={"default": {"ENGINE": "haystack.backends.whoosh_backend.WhooshEngine", "PATH": "index"}},
)
urlpatterns = [path("i18n/", include("django.conf.urls.i18n")), path("", include(apps.get_app_config("oscar").urls[0]))]


def fill(users: dict[str, Any]) -> None:
    from oscar.apps.address.models import Country
    from oscar.apps.catalogue.categories import create_from_breadcrumbs
    from oscar.apps.catalogue.models import Product, ProductClass
    from oscar.apps.partner.models import Partner

    Country.objects.create(iso_3166_1_a2="GB", printable_name="United Kingdom", is_shipping_country=True)
    guides, supplier = ProductClass.objects.create(name="Guide"), Partner.objects.create(name=SITE)
    for article in ARTICLES:
        product = Product.objects.create(title=article.title, description=article.text, product_class=guides)
        product.categories.add(create_from_breadcrumbs(article.section))
        product.stockrecords.create(partner=supplier, partner_sku=article.slug, price=article.number, num_in_stock=500)
        product.save()


fill_and_serve(fill)
