"""Clip-level ROC AUC of the detector `audioset` on DESED's ten classes, with no training.

Usage: python benchmarks/audioset_auc.py AUDIO_DIRECTORY LABELS.tsv
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import mannwhitneyu

import harness

AUDIOSET_CLASSES = {
    "Alarm_bell_ringing": [
        "Alarm",
        "Alarm clock",
        "Telephone bell ringing",
        "Ringtone",
        "Doorbell",
        "Smoke detector, smoke alarm",
        "Fire alarm",
    ],
    "Blender": ["Blender"],
    "Cat": ["Cat"],
    "Dishes": ["Dishes, pots, and pans", "Cutlery, silverware"],
    "Dog": ["Dog"],
    "Electric_shaver_toothbrush": ["Electric shaver, electric razor", "Electric toothbrush"],
    "Frying": ["Frying (food)"],
    "Running_water": [
        "Water tap, faucet",
        "Sink (filling or washing)",
        "Bathtub (filling or washing)",
    ],
    "Speech": ["Speech"],
    "Vacuum_cleaner": ["Vacuum cleaner"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audio_directory", type=Path)
    parser.add_argument("labels", type=Path)
    arguments = parser.parse_args()

    detector = harness.load_model("audioset")
    labels_by_clip = pd.read_csv(arguments.labels, sep="\t").groupby("filename").event_label
    clip_labels = labels_by_clip.agg(set)
    clip_scores = pd.DataFrame(
        [
            detector.scores(arguments.audio_directory / filename).values[0].max(axis=0)
            for filename in clip_labels.index
        ],
        columns=detector.classes,
    )
    aucs = []
    for name, audioset_names in AUDIOSET_CLASSES.items():
        scores = clip_scores[audioset_names].max(axis=1).to_numpy()
        is_positive = np.array([name in labels for labels in clip_labels])
        statistic = mannwhitneyu(scores[is_positive], scores[~is_positive]).statistic
        aucs.append(statistic / (is_positive.sum() * (~is_positive).sum()))
        print(f"{name}\t{aucs[-1]:.3f}")
    print(f"Mean over classes, {len(clip_labels)} clips\t{np.mean(aucs):.3f}")


if __name__ == "__main__":
    main()
