"""Settings, patch sampling, augmentation and the optimisation loop."""
