"""Score the detector `audioset_strong` on DESED-558's test clips, with no training.

    python benchmarks/audioset_strong.py DESED_DIRECTORY

DESED_DIRECTORY is the output of make_real_sets.py. A DESED class's score is the maximum over its
AudioSet classes, and the decoder `boxes` is fitted on `select`.
"""

import argparse
from pathlib import Path

import numpy as np

import harness
from harness.data.dataset import Split
from harness.data.sources.loading import load_dataset
from harness.experiment.store import Store
from harness.runtime import tune_process
from harness.scoring import EventF1, Psds1, Psds2, evaluate
from harness_plugins.decoders.boxes import Boxes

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
    "Blender": ["Blender, food processor"],
    "Cat": ["Cat", "Meow", "Caterwaul"],
    "Dishes": ["Dishes, pots, and pans", "Cutlery, silverware"],
    "Dog": ["Dog", "Bark", "Yip", "Whimper (dog)", "Howl", "Growling"],
    "Electric_shaver_toothbrush": ["Electric shaver, electric razor", "Electric toothbrush"],
    "Frying": ["Frying (food)", "Sizzle"],
    "Running_water": [
        "Water",
        "Water tap, faucet",
        "Sink (filling or washing)",
        "Bathtub (filling or washing)",
    ],
    "Speech": [
        "Speech",
        "Male speech, man speaking",
        "Female speech, woman speaking",
        "Child speech, kid speaking",
    ],
    "Vacuum_cleaner": ["Vacuum cleaner"],
}


def predict_split(split: Split) -> harness.LabelledScores:
    detector = harness.load_model("audioset_strong")
    columns = [list(map(detector.classes.index, names)) for names in AUDIOSET_CLASSES.values()]

    def map_classes(scores: np.ndarray) -> np.ndarray:
        return np.stack([scores[:, indices].max(axis=1) for indices in columns], axis=1)

    raw = [
        harness.RawScores(map_classes(scores.frames), map_classes(scores.tags), scores.boundaries)
        for _, scores in detector.run(enumerate(recording.audio for recording in split))
    ]
    classes, names = list(AUDIOSET_CLASSES), [recording.name for recording in split]
    return harness.LabelledScores(names, classes, raw, split.get_ground_truth(classes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("desed_directory", type=Path)
    tune_process()
    data, _ = load_dataset(parser.parse_args().desed_directory, Store.open().get_cache_path)
    decoder = Boxes(step_frames=(6, 2, 4, 10))
    decoder.fit(lambda: predict_split(data.select))
    test = predict_split(*data.tests.values())
    metrics = {"event_f1": EventF1(), "psds1": Psds1(), "psds2": Psds2()}
    for name, score in evaluate(test.truth, test.decode(decoder), metrics).items():
        print(f"{name}\t{score.value:.3f}")


if __name__ == "__main__":
    main()
