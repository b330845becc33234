"""Network architectures. They need torch and nothing else."""
