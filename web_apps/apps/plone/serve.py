"""A German site with a folder for each section, and a page or a news item for each article. Guests may register."""

from typing import Any

import transaction
import Zope2
from AccessControl.SecurityManagement import newSecurityManager
from AccessControl.users import system
from content import ABOUT, ACCOUNTS, PASSWORD, PORT, REPLY, SECTIONS, SITE, articles_in
from DateTime import DateTime
from Products.MailHost.MailHost import MailBase
from Testing.makerequest import makerequest
from waitress import serve
from zope.component import createObject
from zope.globalrequest import setRequest
from Zope2.Startup.run import make_wsgi_app

PAST = DateTime("2026-01-15 12:00 UTC")
PROFILES = [
    "plone.app.contenttypes:default",
    "plone.app.layout:default",
    "plonetheme.barceloneta:default",
    "plone.app.discussion:default",
]
SETTINGS = {
    "plone.enable_self_reg": True,
    "plone.enable_user_pwd_choice": True,
    "plone.lock_on_ttw_edit": False,
    "plone.navigation_depth": 1,
    # By default, the theme is switched off for 127.0.0.1.
    "plone.app.theming.interfaces.IThemeSettings.hostnameBlacklist": [],
    # Without these two, the forms for contact and for a forgotten password are not offered.
    "plone.smtp_host": "mail.invalid",
    "plone.email_from_address": "editor@example.org",
    "plone.app.discussion.interfaces.IDiscussionSettings.globally_enabled": True,
}


def add(folder: Any, kind: str, title: str, html: str = "", is_public: bool = True, **fields: Any) -> Any:
    from plone.app.textfield import RichTextValue
    from plone.dexterity.utils import createContentInContainer

    page = createContentInContainer(folder, kind, title=title, **fields)
    page.text = RichTextValue(html, "text/html", "text/x-html-safe")
    if is_public:
        page.portal_workflow.doActionFor(page, "publish")
    return page


def fill(root: Any) -> None:
    from plone.app.discussion.interfaces import IConversation
    from Products.CMFPlone.factory import addPloneSite

    site = addPloneSite(root, "site", title=SITE, extension_ids=PROFILES, default_language="de")
    for name, value in SETTINGS.items():
        site.portal_registry[name] = value
    for name in ACCOUNTS:
        site.acl_users.userFolderAddUser(name, PASSWORD, ["Member", "Reader", "Editor", "Contributor", "Reviewer"], [])
        site.portal_membership.getMemberById(name).setMemberProperties({"email": f"{name}@example.org"})
    links = []
    for section in SECTIONS:
        folder = add(site, "Folder", section, creators=("editor",))
        folder.setLayout("summary_view")
        for article in articles_in(section):
            fields = {"subject": (section,), "creators": (article.author,), "allow_discussion": True}
            kind = "Document" if article.number % 2 else "News Item"
            # The last article of each section is for members, and the first page links to it all the same.
            is_public = article != articles_in(section)[-1]
            summary, text = article.text.split(". ", 1)
            page = add(folder, kind, article.title, f"<p>{text}</p>", is_public, description=f"{summary}.", **fields)
            comment = createObject("plone.Comment")
            comment.text, comment.author_name, comment.creator = REPLY, "member", "member"
            comment.creation_date = comment.modification_date = PAST.asdatetime()
            IConversation(page).addComment(comment)
            links.append(f'<li><a href="{page.absolute_url_path()}">{article.title}</a></li>')
    home = add(site, "Document", SITE, f"<ul>{''.join(links)}</ul>", description=ABOUT, creators=("editor",))
    site.setDefaultPage(home.id)
    for found in site.portal_catalog.unrestrictedSearchResults(portal_type=["Folder", "Document", "News Item"]):
        page = found.getObject()
        page.creation_date = page.effective_date = page.modification_date = PAST
        page.reindexObject(idxs=["created", "effective", "modified", "Date", "effectiveRange"])
    transaction.commit()


def with_cached_files(environ: dict[str, Any], start_response: Any) -> Any:
    """Plone leaves it to a proxy to let the browser keep scripts, styles and icons."""
    is_file = "/++" in environ["PATH_INFO"].replace("/++add++", "") or "iconresolver" in environ["PATH_INFO"]
    extra = [("Cache-Control", "max-age=3600")] if is_file else []
    return application(environ, lambda status, headers: start_response(status, headers + extra))


MailBase._send = lambda *_arguments, **_options: None
application = make_wsgi_app({}, "zope.conf")
zope = makerequest(Zope2.app())
setRequest(zope.REQUEST)
newSecurityManager(None, system)
fill(zope)
serve(with_cached_files, listen=f"127.0.0.1:{PORT}", threads=1)
