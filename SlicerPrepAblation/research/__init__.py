"""The research tools. Each package has its own job, statistics and report."""
