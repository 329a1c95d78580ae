"""Build benchmarks of GUI transitions, score detectors on them, and guard an agent with one.

The public names are listed in `__init__.pyi`. Each is imported on first use, so that `--help` need not wait for NumPy.
"""

from importlib.metadata import version

import lazy_loader

__version__ = version("rswt-bench")
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
