"""DICOM objects for tests, made from the real chest film RG1 of the pydicom-data package."""

from functools import cache
from importlib.resources import files
from io import BytesIO
from pathlib import Path

import highdicom as hd
import numpy as np
from PIL import Image
from pydicom import Dataset, FileMetaDataset, dcmread, uid
from pydicom.encaps import encapsulate
from pydicom.sr.coding import Code

from dicom_node.dataset.files import parse_header
from dicom_node.dataset.header import Header

SAMPLES = Path(str(files("data_store"))) / "data"
RG1 = SAMPLES / "RG1_UNCR.dcm"
LEG = SAMPLES / "RG3_UNCR.dcm"
NAME, PATIENT_ID, BIRTH_DATE = "Zzyzx^Testpatient", "PID-77413", "19511113"


@cache
def _chest():
    stored = dcmread(RG1).pixel_array.astype(np.float32)
    small = np.asarray(Image.fromarray(stored.max() - stored).resize((460, 488), Image.Resampling.BOX))
    return (small - small.min()) / np.ptp(small)


def chest(gamma=1.0):
    """12 bits, white bones. Another gamma gives another picture that is still a chest."""
    return np.round(_chest() ** gamma * 4095).astype(np.uint16)


def film(pixels=None, bits=12, photometric="MONOCHROME2", **tags):
    """A film in a new study. A tag given as None is left out."""
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.set_pixel_data(chest() if pixels is None else pixels, photometric, bits)
    usual = {
        "SOPClassUID": uid.ComputedRadiographyImageStorage,
        "StudyInstanceUID": uid.generate_uid(),
        "SeriesInstanceUID": uid.generate_uid(),
        "PatientName": NAME,
        "PatientID": PATIENT_ID,
        "PatientBirthDate": BIRTH_DATE,
        "PatientSex": "F",
        "StudyDate": "20240131",
        "StudyTime": "101010",
        "StudyID": "1",
        "AccessionNumber": "A100",
        "ReferringPhysicianName": "",
        "Modality": "CR",
        "BodyPartExamined": "CHEST",
        "SeriesNumber": 1,
        "InstanceNumber": 1,
    }
    dataset.update({keyword: value for keyword, value in (usual | tags).items() if value is not None})
    dataset.file_meta.MediaStorageSOPClassUID = dataset.SOPClassUID
    dataset.file_meta.MediaStorageSOPInstanceUID = dataset.SOPInstanceUID
    return dataset


def beside(other, pixels=None, **tags):
    """Another image of the same study."""
    return film(pixels, StudyInstanceUID=other.StudyInstanceUID, **tags)


def again(other, pixels=None, **tags):
    """Another object under the same UIDs."""
    return beside(other, pixels, SOPInstanceUID=other.SOPInstanceUID, SeriesInstanceUID=other.SeriesInstanceUID, **tags)


def recoded(dataset):
    """The same object in another lossless transfer syntax."""
    copy = dcmread(BytesIO(encoded(dataset)))
    copy.compress(uid.JPEGLSLossless, generate_instance_uid=False)
    return copy


def rejection_note(*images, title="113001", **tags):
    """Made by highdicom, as another system would."""
    references = hd.ko.KeyObjectSelection(Code(title, "DCM", "Rejected"), images)
    note = hd.ko.KeyObjectSelectionDocument(images, references, uid.generate_uid(), 2, uid.generate_uid(), 1, "PACS")
    note.update(tags)
    return note


def compressed(dataset, syntax, frame):
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.PixelData = encapsulate([bytes(frame)])
    dataset["PixelData"].VR = "OB"
    dataset["PixelData"].is_undefined_length = True
    return dataset


def corrupt(**tags):
    dataset = film(**tags)
    dataset.PixelData = dataset.PixelData[:5000]
    return dataset


def encoded(dataset):
    buffer = BytesIO()
    dataset.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()


def saved(dataset, folder):
    path = folder / f"{uid.generate_uid()}.dcm"
    path.write_bytes(encoded(dataset))
    return path


def header_of(dataset):
    return Header(parse_header(BytesIO(encoded(dataset))))
