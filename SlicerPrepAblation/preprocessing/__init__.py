"""Preprocessing: the steps that prepare a case for a network, recipes of them, and checks of the scans."""
