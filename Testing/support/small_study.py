"""A study that runs in moments, on the synthetic cohort."""

HEAD = """
cohort = "cohort.csv"
folds = 2
{top}

[defaults]
recipe = [{{step = "zscore"}}]
network = {{name = "li", widths = [4, 4], patch = 16}}
optimisation = {{steps = {steps}, batch = 4, learning_rate = 0.03, augmentation = "none"}}
prediction = {{mirror = false}}
"""
MATCHED = 'recipe = [{step = "susan"}, {step = "histogram"}, {step = "zscore"}]'


def write_study(folder, arms, top="", steps=20):
    """`arms` has each arm's own lines, by its name."""
    text = HEAD.format(top=top, steps=steps) + "".join(
        f'\n[[arm]]\nname = "{name}"\n{own}\n' for name, own in arms.items()
    )
    (folder / "study.toml").write_text(text, encoding="utf-8")
    return folder / "study.toml"
