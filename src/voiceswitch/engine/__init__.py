"""Jobs in, results out. With the bundled judge, the only code that imports torch."""

import os

# On Linux, PyTorch then asks for huge pages for large tensors. Page faults otherwise take a tenth of a CPU's time.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
