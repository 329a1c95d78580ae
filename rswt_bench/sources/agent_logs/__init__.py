"""Readers for the logs that agent frameworks write. `runs` has what they share."""

from . import android_world, appagent, browser_use, droidrun, kea, mobile_world, playwright

FORMATS = [module.FORMAT for module in (droidrun, appagent, kea, browser_use, playwright, android_world, mobile_world)]
