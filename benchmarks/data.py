"""Real data, which lie beside the checkout and not in it."""

from pathlib import Path

ROOT = Path(__file__).parent.parent
DATA = ROOT.parent / "shared" / "data"
VOLUMES, BREAST = DATA / "mri/volumes", DATA / "breast-ultrasound"
BRAIN, DICOM_FILE = VOLUMES / "ReMIND-022/T2.nii.gz", DATA / "mri/dicom/ProstateX-0218/T2/1-01.dcm"
