"""Detectors that read the screens: `target-match` and `actor`. They run on a CPU, and need no key.

A screen is read once (`screens`, with `ocr` and `encoders`). A context then gives the control that was tapped
(`controls`), and a next screen gives what is new in it (`outcomes`). Each detector relates the two in its own way.
"""
