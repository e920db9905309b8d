"""How often intervals and prediction sets hold the truth, in synthetic cohorts with several lesions per patient.

python -m benchmarks.coverage [COHORTS]
"""

import sys
from collections import defaultdict

import numpy as np
from scipy.special import softmax

from TumorTransformerLib.evaluation.metrics import Evaluation, weighted_metrics
from TumorTransformerLib.learning.calibration import Calibrator, least_probabilities

SCENARIOS = [(40, (0.5, 0.5), 1.0), (75, (0.7, 0.3), 1.0), (150, (0.85, 0.15), 1.6), (150, (0.5, 0.3, 0.2), 1.2)]


def cohort(random, patients, frequencies, skill):
    """One to four lesions a patient, who share most labels and half of the model's error.

    Returns labels, the overconfident logits of a model that takes all classes as equally common, and patients.
    """
    classes = len(frequencies)
    patient = np.repeat(np.arange(patients), random.integers(1, 5, patients))
    shared, own = random.choice(classes, patients, p=frequencies), random.choice(classes, len(patient), p=frequencies)
    labels = np.where(random.random(len(patient)) < 0.8, shared[patient], own)
    error = random.normal(size=(patients, classes))[patient] + random.normal(size=(len(patient), classes))
    return labels, 2 * skill * (skill * np.eye(classes)[labels] + error / np.sqrt(2)), patient


def interval_coverage(cohorts, patients, frequencies, skill, resamples=2000):
    random, hits = np.random.default_rng(0), defaultdict(list)

    def models(logits):
        honest = logits / 2 + np.log(frequencies)
        return {"a": softmax(honest, axis=1), "b": softmax(honest + random.normal(size=logits.shape), axis=1)}

    labels, logits, _ = cohort(random, 200_000, frequencies, skill)
    truth = {name: weighted_metrics(labels, p, np.ones((1, len(labels)))) for name, p in models(logits).items()}
    for _ in range(cohorts):
        labels, logits, patient = cohort(random, patients, frequencies, skill)
        evaluation = Evaluation(labels, models(logits), patient, resamples=resamples)
        pairs = {m: (e, truth["a"][m][0]) for m, e in evaluation.estimates("a").items()}
        rarest = evaluation.per_class("a")[-1]
        pairs |= {m: (rarest[m], truth["a"][f"class_{m}"][0, -1]) for m in ("sensitivity", "specificity", "ppv", "npv")}
        pairs["auc difference"] = evaluation.difference("auc", "a", "b"), (truth["a"]["auc"] - truth["b"]["auc"])[0]
        for metric, (estimate, true) in pairs.items():
            hits[metric].append(estimate.low is not None and estimate.low <= true <= estimate.high)
    return {metric: float(np.mean(values)) for metric, values in hits.items()}


def set_coverage(cohorts, patients, frequencies, skill):
    """For each class, on new patients."""
    random, covered = np.random.default_rng(0), []
    for _ in range(cohorts):
        labels, logits, patient = cohort(random, patients, frequencies, skill)
        calibrator = Calibrator(1.0, np.log(frequencies).tolist()).fitted(logits, labels)
        least = least_probabilities(calibrator(logits), labels, patient)
        labels, logits, _ = cohort(random, 500, frequencies, skill)
        members = calibrator(logits) >= least
        covered.append([members[labels == index, index].mean() for index in range(len(frequencies))])
    return np.mean(covered, axis=0)


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 1000
    for scenario in SCENARIOS:
        print("{} patients, class frequencies {}, skill {}".format(*scenario))
        print("  intervals:", ", ".join(f"{m} {x:.1%}" for m, x in interval_coverage(count, *scenario).items()))
        print("  sets:", ", ".join(f"{x:.1%}" for x in set_coverage(count, *scenario)), flush=True)
