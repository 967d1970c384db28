"""Deep exploration in reinforcement learning.

`__init__.pyi` lists the public interface. Each name is imported when it is first used, so that the
command line starts quickly and results can be analysed without JAX.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
