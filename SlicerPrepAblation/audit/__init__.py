"""What has been done to scans before they reached us, and what that means for work on them."""
