"""Sound event detection from recipes and plugins.

`__init__.pyi` lists the public names. They load on first use, so that scoring never imports torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
