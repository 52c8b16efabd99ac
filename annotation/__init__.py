"""The Label Studio loop: serve, push, status and export. The names in the stub are public."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
