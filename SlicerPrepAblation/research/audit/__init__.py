"""The audit of scans for hidden processing."""
