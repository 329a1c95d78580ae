"""The second stage of a build: the type of each screen, and the rules for the labels that a transition can take."""
