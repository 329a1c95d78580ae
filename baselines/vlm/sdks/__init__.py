"""Requests through the providers' official SDKs, with no retries. Only the SDK that is used is imported."""

from importlib import import_module
from typing import TYPE_CHECKING

from ..settings import ModelSettings

if TYPE_CHECKING:
    from .connection import Connection


def open_connection(settings: ModelSettings) -> "Connection":
    connection: Connection = import_module(f".{settings.provider.sdk}", __package__).SdkConnection(settings)
    return connection
