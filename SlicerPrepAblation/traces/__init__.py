"""What earlier processing leaves in the voxels. Arrays are [k, j, i]."""
