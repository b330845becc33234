"""Models: their cards and weights, the bundled ones, and import and export."""
