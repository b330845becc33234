"""The steps that a recipe can list. A new one subclasses `Step` and joins `AnyStep` in `recipe.py`."""
