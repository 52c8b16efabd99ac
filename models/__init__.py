"""Networks, training, evaluation and prediction. `__init__.pyi` lists the public names."""

import os

import lazy_loader

# oneDNN and PyTorch's wrapper of it each cache kernels for the last 1,024 input shapes. Most
# batches have a new shape, so the caches grow to gigabytes. Both read these limits at the first
# matrix multiplication.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "128")
os.environ.setdefault("LRU_CACHE_CAPACITY", "128")

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
