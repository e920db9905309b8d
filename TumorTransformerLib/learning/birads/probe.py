"""A ridge regression on a nodule's pooled features. With a few hundred images it is hard to beat."""

import numpy as np
from sklearn.linear_model import Ridge

from ...models.birads.two_looks import SIZES
from ...study.folds import stratified_folds

_INNER_FOLDS = 5
_DOUBTING_PATIENTS = 2
# Of the number of features, for each view of a case.
_PENALTY = 0.1
# The last few features are the sizes. Each counts as this share of all the others, or it would drown.
_SIZE_SHARE = 0.1


def fit_probe(
    features: np.ndarray, labels: np.ndarray, malignant: np.ndarray, patients: np.ndarray, ordered: bool
) -> tuple[np.ndarray, np.ndarray]:
    """`features` is (case, view, feature), and `malignant` 0, 1 or NaN.

    Returns weights and offsets for the categories' logits and then malignancy's. Their scale comes from
    patients that the regression had not seen.
    """
    categories, known = int(labels.max()) + 1, np.isfinite(malignant)
    # Pathology sharpens the same scale as the category. Where it is unknown, the category's usual outcome stands in.
    usual = np.array(
        [
            malignant[known & (labels == c)].mean() if (known & (labels == c)).any() else c / (categories - 1)
            for c in range(categories)
        ]
    )
    outcome = np.where(known, malignant, usual[labels]) * known.any()
    if ordered:
        rising = np.sign(np.cov(labels, outcome)[0, 1])
        targets = (labels / (categories - 1) + rising * outcome)[:, None]
    else:
        targets = np.column_stack([np.eye(categories)[labels], outcome])
    centre, spread = features.mean(axis=(0, 1)), features.std(axis=(0, 1)) + 1e-3
    spread[-SIZES:] /= np.sqrt(_SIZE_SHARE * len(spread))
    scaled, views = (features - centre) / spread, features.shape[1]

    def fitted(cases: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ridge = Ridge(_PENALTY * views * features.shape[2]).fit(
            np.concatenate(scaled[cases]), targets[cases].repeat(views, axis=0)
        )
        return np.atleast_2d(ridge.coef_).T, ridge.intercept_

    folds, scores = stratified_folds(labels, patients, _INNER_FOLDS, 0), np.zeros((*scaled.shape[:2], targets.shape[1]))
    for held_out in (folds == fold for fold in np.unique(folds)):
        weights, offsets = fitted(~held_out)
        scores[held_out] = scaled[held_out] @ weights + offsets
    # A handful of patients can agree closely by chance.
    least_variance = float(targets.var(axis=0).mean()) * _DOUBTING_PATIENTS / len(np.unique(patients))
    slopes, intercepts = _discriminant(scores, labels, ordered, least_variance)
    own_slope, own_intercept = np.zeros((scores.shape[2], 1)), np.zeros(1)
    if len(np.unique(malignant[known])) == 2:
        pair = _discriminant(scores[known][..., -1:], malignant[known].astype(int), False, least_variance)
        own_slope[-1], own_intercept = np.diff(pair[0]), np.diff(pair[1])
    slopes, intercepts = np.column_stack([slopes, own_slope]), np.concatenate([intercepts, own_intercept])
    weights, offsets = fitted(np.ones(len(labels), bool))
    weights = weights / spread[:, None]
    return (weights @ slopes).T, (offsets - centre @ weights) @ slopes + intercepts


def _discriminant(
    scores: np.ndarray, labels: np.ndarray, ordered: bool, least_variance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Logits for equally common classes that scatter alike. Ordered ones lie on a line, so that they have one peak."""
    means = np.stack([scores[labels == c].mean(axis=(0, 1)) for c in range(labels.max() + 1)])
    if ordered:
        steps = np.arange(len(means))
        means = np.polyval(np.polyfit(steps, means[:, 0], 1), steps)[:, None]
    variance = max(np.square(scores - means[labels][:, None]).mean() + 1e-4, least_variance)
    return means.T / variance, -np.square(means).sum(axis=1) / (2 * variance)
