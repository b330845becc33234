"""How often the audit finds known padding and JPEG, and raises false alarms: `python -m benchmarks.audit`."""

import numpy as np
from support.processed_images import CALIBRATION, HELD_OUT, resized, stored, through_jpeg, untouched
from support.real_data import DATA

from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.forensics.jpeg import find_block_grid
from SlicerPrepAblation.forensics.thumbnail import thumbnail
from SlicerPrepAblation.forensics.traces import find_traces
from SlicerPrepAblation.research.audit.cohort import Audited, duplicates

FACTORS = (1.25, 1.4, 1.5, 1.75, 2)
QUALITIES = (20, 35, 50, 65, 75, 85, 90)


def measure(scans):
    errors, qualities, alarms = [], [], []
    for address, band in scans.items():
        for share in (1, 0.8):
            voxels = untouched(address, band * share)
            for factor in FACTORS:
                padded = stored(resized(voxels, factor))
                errors += [abs((spectrum.factor or 1) / factor - 1) for spectrum in find_traces(padded).spectra[:2]]
            for quality in QUALITIES:
                blocks = find_block_grid(through_jpeg(voxels, quality)[:, ::-1, 3:].swapaxes(1, 2) * 3.7)
                qualities.append((blocks.is_jpeg, abs((blocks.quality or 0) - quality)))
            for plain in (stored(voxels), stored(voxels * 0.255)):
                traces = find_traces(plain)
                factors = [spectrum.factor for spectrum in traces.spectra[:2]]
                alarms.append((any((one or 1) > 1 for one in factors), None in factors, traces.is_jpeg))
    errors, (found, misses) = np.array(errors), np.transpose(qualities)
    padded, unsure, compressed = np.sum(alarms, axis=0)
    return (
        f"padding within 5% on {np.sum(errors <= 0.05)} of {len(errors)} axes (largest error {errors.max():.1%}); "
        f"JPEG found in {found.sum()} of {len(found)}, its quality within 2 in {np.sum(misses <= 2)}; of {len(alarms)} "
        f"untouched, {padded} called padded, {unsure} unsure, {compressed} called compressed"
    )


def strangers():
    volumes = [
        Audited(case, sequence, "", thumbnail=thumbnail(image, 0))
        for case in find_cases(DATA / "glioma_2mm" / "cohort.csv")
        for sequence, image in case.read(case.scans).items()
    ]
    return f"{len(volumes) // 4} patients: {[str(one) for one in duplicates(volumes)]}"


if __name__ == "__main__":
    for name, scans in (("calibration", CALIBRATION), ("held out", HELD_OUT)):
        print(f"{name}: {measure(scans)}", flush=True)
    print(f"duplicates among {strangers()}")
