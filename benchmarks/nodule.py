"""The demo's synthetic task on fresh cohorts: is it learnt, and does the map peak on the nodule?

python -m benchmarks.nodule
"""

import tempfile

import TumorTransformerLib as library


def main() -> None:
    for seed in (1, 2, 3):  # seed 0 was used in development
        with tempfile.TemporaryDirectory() as scratch:
            demo = library.demo(scratch, seed=seed)
        errors = demo.peak_errors_mm.values()
        print(
            f"seed {seed}: AUC {demo.run.metrics['auc']}, measurements {demo.run.measurements['auc']}; "
            f"{demo.peaks_on_nodule} of {len(errors)} peaks on the nodule, at most {max(errors):.1f} mm off centre",
            flush=True,
        )


if __name__ == "__main__":
    main()
