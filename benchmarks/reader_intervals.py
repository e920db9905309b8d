"""How often the 95% intervals of reader studies hold the truth, for synthetic readers and patients.

python -m benchmarks.reader_intervals [STUDIES]
"""

import sys

import numpy as np

from TumorTransformerLib.reading.intervals import DIFFERENCE, Jackknife, counts_by_patient, over_readers_and_patients
from TumorTransformerLib.reading.ratings import agreement_of
from TumorTransformerLib.reading.reads import auc
from TumorTransformerLib.reading.scales import Scale

SCALE = Scale(list("12345"), True)
THRESHOLDS = [0, 0.7, 1.4, 2.1]


def synthetic_study(random: np.random.Generator, readers: int, patients: int, lesions_each: int):
    """Latent scores with effects of reader, patient and lesion. Both conditions are equally good on average."""
    patient = np.repeat(np.arange(patients), lesions_each)
    truth = patient % 2
    skill = 1.5 + random.normal(0, 0.2, (readers, 1)) + random.normal(0, 0.1, (2, readers, 1))
    shared = (random.normal(0, 0.5, patients) + random.normal(0, 0.35, (2, 1, patients)))[..., patient]
    own = random.normal(0, 0.4, len(patient)) + random.normal(0, 0.6, (2, readers, len(patient)))
    return np.digitize(skill * truth + shared + own, THRESHOLDS), truth, patient


def covers_no_change(answers: np.ndarray, truth: np.ndarray, patient: np.ndarray) -> bool:
    scores = [[Jackknife.of(auc, counts_by_patient(patient, (2, 5), truth, own)) for own in each] for each in answers]
    change = over_readers_and_patients([aided - unaided for unaided, aided in zip(*scores, strict=True)])
    return change.estimate(DIFFERENCE).low <= 0 <= change.estimate(DIFFERENCE).high


def kappas(random: np.random.Generator, cases: int) -> list:
    ratings = np.digitize(random.normal(1, 1, cases) + random.normal(0, 0.5, (3, cases)), THRESHOLDS)
    found = agreement_of("ABC", ratings, np.arange(cases), SCALE)
    return [found.fleiss_kappa, found.pairs[0].kappa, found.pairs[0].linear, found.pairs[0].quadratic]


def main(studies: int = 2000) -> None:
    random = np.random.default_rng(0)
    for readers, patients, lesions, missing in ((5, 100, 1, 0), (3, 40, 1, 0), (5, 40, 3, 0), (5, 100, 1, 0.3)):
        held = 0
        for _ in range(studies):
            answers, truth, patient = synthetic_study(random, readers, patients, lesions)
            answers[:, random.random(answers.shape[1:]) < missing] = -1
            held += covers_no_change(answers, truth, patient)
        design = f"{readers} readers, {patients} patients with {lesions} lesions each, {missing:.0%} unread"
        print(f"Change in AUC, {design}: {held / studies:.1%}")
    true = [estimate.value for estimate in kappas(random, 500_000)]
    for cases in (30, 100):
        held = [
            [each.low <= value <= each.high for each, value in zip(kappas(random, cases), true, strict=True)]
            for _ in range(studies)
        ]
        print(f"Fleiss, plain, linear and quadratic kappa, {cases} cases:", *(f"{s:.1%}" for s in np.mean(held, 0)))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
