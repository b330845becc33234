"""A PDF as a DICOM object, which an archive shows beside the images."""

import hashlib
from pathlib import Path

import highdicom as hd
import pydicom

from SlicerPrepAblation.io.dicom import derived
from SlicerPrepAblation.io.dicom.derived import Edition, Kind, SourceImages

_IMAGING_REPORT = hd.sr.CodedConcept("18748-4", "LN", "Diagnostic Imaging Report")


def write_encapsulated_pdf(document: bytes, images: SourceImages, path: Path, edition: Edition) -> None:
    """Write a report that names its patient into the source's study."""
    with images.deriving("a DICOM PDF"):
        identifiers = images.identifiers(Kind.REPORT, edition, hashlib.sha256(document).hexdigest())
        made = images.new_object(pydicom.uid.EncapsulatedPDFStorage, "DOC", identifiers)
        made.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
        made.ConversionType = "WSD"
        made.AcquisitionDateTime = ""
        made.BurnedInAnnotation = "YES"
        made.SourceInstanceSequence = list(map(derived.reference_to, images.headers.values()))
        made.DocumentTitle = made.SeriesDescription
        made.ConceptNameCodeSequence = [_IMAGING_REPORT]
        made.VerificationFlag = "UNVERIFIED"
        made.MIMETypeOfEncapsulatedDocument = "application/pdf"
        made.EncapsulatedDocument = document + b"\0" * (len(document) % 2)
        made.EncapsulatedDocumentLength = len(document)
        derived.save(made, edition, path)
