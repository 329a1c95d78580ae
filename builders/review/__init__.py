"""Blind review by people: the page on which raters answer, and what their answers say about the labels."""
