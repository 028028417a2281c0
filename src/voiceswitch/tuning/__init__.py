"""Making and testing a model that disclaims less. `procedure.py` has the steps in order."""
