"""The bridge to Slicer, which all of its modules share.

It runs in Slicer's process, before anything has been installed, so it imports only what Slicer bundles. The work is
done by the command line, in a worker process.
"""
