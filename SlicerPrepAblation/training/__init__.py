"""Settings, preprocessed examples, patch sampling, augmentation and the optimisation loop."""
