"""The built-in recipes, as the TOML that users copy."""

from importlib.resources import files

BUILT_IN = ("paper", "paper-native", "strict", "forks")


def recipe_text(name: str) -> str:
    return (files(__package__) / f"{name}.toml").read_text("utf-8")
