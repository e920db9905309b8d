"""What Slicer 5.12 comes with. Its own modules need these very versions."""

import importlib.metadata

BUNDLED = (
    *("numpy", "scipy", "simpleitk", "pydicom", "highdicom", "pillow", "dicomweb-client", "pyjpegls", "dcmqi", "vtk"),
    *("requests", "urllib3", "certifi", "idna", "charset-normalizer", "packaging", "pyparsing", "six"),
    *("typing-extensions", "pip", "setuptools", "wheel"),
)


def constraints() -> str:
    """For pip, at the versions that this Slicer has."""
    versions = {each.name.lower().replace("_", "-"): each.version for each in importlib.metadata.distributions()}
    return "".join(f"{name}=={versions[name]}\n" for name in BUNDLED if name in versions)
