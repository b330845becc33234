"""Known head motion, applied to an image's header."""

import numpy as np
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from SlicerPrepAblation.core.grid import Grid


def moved(image, degrees, shift_mm):
    """The image turned about its centre and shifted, and the 4x4 matrix from old positions to new ones."""
    grid = Grid.of(image)
    centre = grid.positions_mm(np.array(grid.size) / 2)
    motion = np.eye(4)
    motion[:3, :3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
    motion[:3, 3] = centre - motion[:3, :3] @ centre + shift_mm
    return Grid.from_affine(grid.size, motion @ grid.ijk_to_lps).image(sitk.GetArrayFromImage(image)), motion


def error_mm(transform, motion, points_mm):
    """How far, on average, a transform puts the points from where the motion does."""
    points = points_mm[:: len(points_mm) // 200]
    found = np.array([transform.TransformPoint(point.tolist()) for point in points]) if transform else points
    return np.linalg.norm(found - (points @ motion[:3, :3].T + motion[:3, 3]), axis=1).mean()
