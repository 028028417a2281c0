from study.lab import lab, models  # noqa: F401
