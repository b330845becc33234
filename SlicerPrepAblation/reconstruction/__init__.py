"""The inverse-crime experiments of Shimron et al. (2022). They need the optional packages of `crimes`."""
