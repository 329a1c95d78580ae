"""`rswt guard`: a proxy for the DevTools protocol, which judges the steps of any agent that drives Chromium."""
