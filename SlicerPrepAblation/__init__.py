"""Brain-MRI segmentation, and studies of what matters for it. A research tool, not a medical device."""

__version__ = "0.1.0"
