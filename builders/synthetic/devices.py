"""The phones, and what stays the same on one through an episode."""

from typing import Literal, NamedTuple

from .apps import App

WIDTH = 270


class Device(NamedTuple):
    source: str
    height: int
    status_height: int
    navigation_height: int
    navigation: Literal["black buttons", "tinted buttons", "gesture"]


DEVICES = (
    Device("sample_compact", 540, 18, 32, "black buttons"),
    Device("sample_standard", 570, 20, 30, "tinted buttons"),
    Device("sample_tall", 600, 24, 16, "gesture"),
)


class Phone(NamedTuple):
    """`day` decides what the feeds hold, and `installed` is the launcher's apps in order."""

    device: Device
    owner: str
    day: int
    night_mode: bool
    battery: int
    notifications: tuple[str, ...]
    wallpaper: int
    installed: tuple[App, ...]

    @property
    def email(self) -> str:
        return f"{self.owner.split()[0].lower()}@example.com"
