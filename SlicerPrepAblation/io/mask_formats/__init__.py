"""The formats that masks are exported to and imported from. Plain label maps are ordinary image files."""
