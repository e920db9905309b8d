"""What a researcher would otherwise script: conversion, crops, intervals and agreement."""

import shutil
import subprocess
from itertools import combinations
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from dcm2niix import bin as dcm2niix
from sklearn import metrics
from statsmodels.stats import inter_rater

import TumorTransformerLib as library
from TumorTransformerLib.evaluation.metrics import Evaluation
from TumorTransformerLib.imaging.crop_geometry import CROP_SHAPE
from TumorTransformerLib.jobs.phantoms import write_phantoms
from TumorTransformerLib.progress import in_parallel, silent

from . import inputs
from .results import Race, Result
from .timing import medians, seconds

CASES, RATED, RESAMPLES, ROUNDS = 20, 1000, 200, 3


def measure(work: Path, seed: int) -> Result:
    return Result(races=[_conversion(work, seed), _crops(work, seed), _intervals(seed), _agreement(work, seed)])


def _conversion(work: Path, seed: int) -> Race:
    exams, study, out = inputs.write_exams(work / "export", CASES, seed), work / "DICOM study", work / "converted"

    def ours() -> None:
        shutil.rmtree(study, ignore_errors=True)
        assert len(library.import_study(exams, study, labels=work / "export/labels.csv").cases) == CASES

    def theirs() -> None:
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()
        subprocess.run([dcm2niix, "-1", "-z", "i", "-f", "%i_%s", "-o", out, exams], check=True, capture_output=True)
        assert len(list(out.glob("*.nii.gz"))) == CASES * len(inputs.SEQUENCES)

    own, other = medians({"ours": ours, "theirs": theirs}, ROUNDS).values()
    return Race(f"Importing {CASES} DICOM exams, with checks and overview", own, "dcm2niix, conversion alone", other)


def _crops(work: Path, seed: int) -> Race:
    write_phantoms(work / "scans", CASES, seed)
    study = library.import_study(work / "scans", work / "study")

    def ours() -> None:
        shutil.rmtree(study.folder / "prepared", ignore_errors=True)
        assert len(library.prepare(study.folder).cases) == CASES

    def plain_crop(case: object) -> None:
        shapes = sitk.LabelShapeStatisticsImageFilter()
        shapes.Execute(mask := sitk.ReadImage(case.mask))
        corner, size = np.reshape(shapes.GetBoundingBox(1), (2, 3))
        box = sitk.Image(CROP_SHAPE[::-1], sitk.sitkFloat32)
        box.SetOrigin(mask.TransformIndexToPhysicalPoint(corner.tolist()))
        box.SetSpacing(size * mask.GetSpacing() / box.GetSize())
        box.SetDirection(mask.GetDirection())
        scans = [sitk.ReadImage(path, sitk.sitkFloat32) for path in case.scans.values()]
        crops = [sitk.RescaleIntensity(sitk.Resample(scan, box), 0, 1) for scan in scans]
        np.save(work / f"{case.id}.npy", np.array([sitk.GetArrayFromImage(crop) for crop in crops], np.float16))

    ours()  # leaves the transforms, since the script aligns nothing
    own, other = medians(
        {"ours": ours, "theirs": lambda: in_parallel(plain_crop, study.cases, silent, "")}, ROUNDS
    ).values()
    what = f"Cropping {CASES} aligned cases, with tissue scaling, checks and hashes"
    return Race(what, own, "A SimpleITK script, crops alone", other)


def _intervals(seed: int) -> Race:
    random, found = np.random.default_rng(seed), {}
    labels = random.integers(2, size=RATED)
    risks = 1 / (1 + np.exp(0.5 - labels - random.normal(size=RATED)))

    def ours() -> None:
        probabilities = {"": np.stack([1 - risks, risks], axis=1)}
        found["ours"] = Evaluation(labels, probabilities, np.arange(RATED), None, RESAMPLES).estimates("")["auc"].low

    def theirs() -> None:
        scores = (metrics.f1_score, metrics.cohen_kappa_score, metrics.accuracy_score)
        samples = [
            [metrics.roc_auc_score(labels[d], risks[d]), *(score(labels[d], risks[d] > 0.5) for score in scores)]
            for d in random.integers(RATED, size=(RESAMPLES, RATED))
        ]
        found["theirs"] = np.quantile(samples, 0.025, axis=0)[0]

    own, other = seconds(ours), seconds(theirs)
    assert abs(found["ours"] - found["theirs"]) < 0.02, found
    return Race(f"Intervals from {RESAMPLES} resamples of {RATED:,} cases", own, "scikit-learn in a loop", other)


def _agreement(work: Path, seed: int) -> Race:
    path = inputs.write_ratings(work / "ratings.csv", RATED, seed)

    def theirs() -> float:
        ratings = np.loadtxt(path, int, delimiter=",", skiprows=1, usecols=range(1, 1 + len(inputs.READERS)))
        for pair in combinations(range(ratings.shape[1]), 2):
            for weights in (None, "linear", "quadratic"):
                inter_rater.cohens_kappa(inter_rater.to_table(ratings[:, pair])[0], wt=weights)
        return inter_rater.fleiss_kappa(inter_rater.aggregate_raters(ratings)[0])

    assert abs(library.agreement(path).fleiss_kappa.value - theirs()) < 1e-9
    own, other = medians({"ours": lambda: library.agreement(path), "theirs": theirs}, 3 * ROUNDS).values()
    return Race(f"Agreement on {RATED:,} cases, with the table's checks", own, "statsmodels", other)
