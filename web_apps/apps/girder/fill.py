"""A public collection and a group for each section, with a folder and a file for each article."""

import io
from pathlib import Path

from content import ABOUT, ACCOUNTS, PASSWORD, SECTIONS, SITE, articles_in
from girder.constants import AccessType
from girder.models.assetstore import Assetstore
from girder.models.collection import Collection
from girder.models.folder import Folder
from girder.models.group import Group
from girder.models.setting import Setting
from girder.models.upload import Upload
from girder.models.user import User

Setting().set("core.brand_name", SITE)
Assetstore().createFilesystemAssetstore("files", str(Path("files").absolute()))
# The first account becomes the administrator.
users = {name: User().createUser(name, PASSWORD, name, SITE, f"{name}@example.org") for name in ACCOUNTS}
for section in SECTIONS:
    Group().addUser(Group().createGroup(section, users["editor"], ABOUT), users["member"])
    collection = Collection().createCollection(section, users["editor"], ABOUT, public=True)
    Collection().setUserAccess(collection, users["member"], AccessType.ADMIN, save=True)
    for article in articles_in(section):
        author, text = users[article.author], article.text.encode()
        folder = Folder().createFolder(collection, article.title, article.text, "collection", creator=author)
        Folder().setMetadata(folder, {"section": section, "author": article.author})
        Upload().uploadFromFile(io.BytesIO(text), len(text), f"{article.slug}.txt", "folder", folder, author)
