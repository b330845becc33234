"""Network architectures. Only those in `monai_nets` need more than torch."""
