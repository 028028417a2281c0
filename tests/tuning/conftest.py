from report.conftest import chromium, visit  # noqa: F401
from study.lab import lab, models  # noqa: F401
