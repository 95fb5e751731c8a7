"""Search by example with a simulated reviewer, on a data set from make_real_sets.py.

    python -m benchmarks.search_by_example DATA WORK_DIRECTORY [--encoder NAME] [--clips]

Five events of each class in `strong` are the examples, and `strong` is searched. The reviewer
accepts a candidate if labelled events of its class cover half of it, corrects no bounds, and
presses Learn after every five verdicts a class. Scores are the mAP over `select`'s frames.
"""

import argparse
import shutil
import time
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
import torch
import torchaudio

import harness
from harness.audio import AudioFile, read_span
from harness.experiment.store import Store
from harness.search.index import build_index

EXAMPLE_COUNT = ROUND_LENGTH = 5
MAX_TEMPLATE_SECONDS = 2


def read_events(data: Path, split: str) -> pd.DataFrame:
    events = pd.read_csv(data / f"{split}.tsv", sep="\t").dropna().astype({"event_label": str})
    return events[events.event_label != "unknown"]


def write_examples(examples: pd.DataFrame, audio: Path, directory: Path, as_clips: bool) -> None:
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    if as_clips:
        for index, filename, onset, offset, label in examples.itertuples():
            (directory / label).mkdir(exist_ok=True)
            samples, rate = read_span(audio / filename, onset, min(offset, onset + 10))
            soundfile.write(directory / label / f"{index}.wav", samples, rate)
        return
    examples.to_csv(directory / "labels.tsv", sep="\t", index=False)
    for filename in examples.filename.unique():
        (directory / filename).symlink_to((audio / filename).resolve())


def compute_map(scores: dict, frame_seconds: float, events: pd.DataFrame, classes: list) -> float:
    """`scores` has each recording's [frames, classes]. Classes without events are left out."""
    targets = {name: np.zeros(values.shape, bool) for name, values in scores.items()}
    for filename, onset, offset, label in events.itertuples(index=False):
        frames = slice(round(onset / frame_seconds), round(offset / frame_seconds))
        targets[filename][frames, classes.index(label)] = True
    precisions = []
    for values, is_active in zip(
        *(np.concatenate([*d.values()]).T for d in (scores, targets)), strict=True
    ):
        ranked = is_active[np.argsort(-values)]
        if ranked.any():
            precisions.append((ranked.cumsum() / np.arange(1, len(ranked) + 1))[ranked].mean())
    return float(np.mean(precisions))


def judge_candidates(candidates: pd.DataFrame, events: pd.DataFrame) -> pd.DataFrame:
    groups, verdicts = dict(list(events.groupby(["filename", "event_label"]))), []
    for row in candidates.itertuples():
        spans = groups.get((row.filename, row.event_label), events[:0])
        overlap = (spans.offset.clip(upper=row.offset) - spans.onset.clip(lower=row.onset)).clip(0)
        verdicts.append("yes" if 2 * overlap.sum() >= row.offset - row.onset else "no")
    return candidates.assign(verdict=verdicts)


def match_templates(examples: pd.DataFrame, data: Path, rate: int, classes: list) -> float:
    """Score each frame by the best correlation of a log-mel example whose span covers it."""
    hop = round(rate * 0.02)
    transform = torchaudio.transforms.MelSpectrogram(rate, 2 * hop, hop_length=hop, n_mels=48)

    def compute_mels(audio: AudioFile) -> torch.Tensor:
        mels = (transform(torch.from_numpy(audio.read(rate))) + 1e-8).log()
        return mels - mels.median(dim=1, keepdim=True).values

    templates = []
    for filename, onset, offset, label in examples.itertuples(index=False):
        mels = compute_mels(AudioFile.open(data / "strong" / filename))[:, round(50 * onset) :]
        mels = mels[:, : 1 + round(50 * min(offset - onset, MAX_TEMPLATE_SECONDS)) // 2 * 2]
        templates.append((classes.index(label), (mels - mels.mean()) / (mels - mels.mean()).norm()))
    scores = {}
    for path in sorted((data / "select").iterdir()):
        mels = compute_mels(AudioFile.open(path))
        values = scores[path.name] = np.full((mels.shape[1], len(classes)), -1.0)
        for column, template in templates:
            width = template.shape[1]
            padded = torch.nn.functional.pad(mels, (width // 2, (width - 1) // 2))[None]
            moments = torch.stack([padded.mean(1), padded.square().mean(1)])
            mean, square = torch.nn.functional.avg_pool1d(moments, width, 1).flatten(1)
            norms = (template.numel() * (square - mean**2)).clamp(min=1e-6).sqrt()
            correlation = torch.conv1d(padded, template[None])[0, 0] / norms
            covering = torch.max_pool1d(correlation[None], width | 1, 1, width // 2)[0]
            values[:, column] = np.maximum(values[:, column], covering.numpy())
    return compute_map(scores, 0.02, read_events(data, "select"), classes)


def draw_random_spans(review, events: pd.DataFrame, count: int, seed: int) -> pd.DataFrame:
    """Return `count` spans of 1 s for each class, at uniformly random times."""
    rng, names = np.random.default_rng(seed), list(review.recordings)
    durations = np.array([audio.duration for audio in review.recordings.values()])
    labels = np.repeat(review.classes, count)
    indices = rng.choice(len(names), len(labels), p=durations / durations.sum())
    onsets = rng.uniform(0, np.maximum(durations[indices] - 1, 0)).round(2)
    spans = {"filename": np.array(names)[indices], "onset": onsets, "offset": onsets + 1}
    return judge_candidates(pd.DataFrame({**spans, "event_label": labels}), events)


def simulate_review(options: argparse.Namespace, seed: int) -> dict[str, float]:
    data, directory = options.data, options.work_directory / "search"
    events, select_events = read_events(data, "strong"), read_events(data, "select")
    shuffled = events.sample(frac=1, random_state=seed).drop_duplicates(["filename", "event_label"])
    examples = shuffled.groupby("event_label").head(EXAMPLE_COUNT)
    examples_directory = options.work_directory / "examples"
    write_examples(examples, data / "strong", examples_directory, options.clips)
    # Later draws keep the first one's model directory, and so its embeddings.
    (directory / "verdicts.tsv").unlink(missing_ok=True)
    audio = sorted((data / "strong").iterdir())[:: options.every]
    harness.search_examples(examples_directory, audio, out=directory, encoder=options.encoder)
    review = harness.open_review(directory)
    select = {path.name: AudioFile.open(path) for path in sorted((data / "select").iterdir())}
    keys = {name: str(audio.path.resolve()) for name, audio in select.items()}
    index, _ = build_index(select, keys, review.search.model, Store.open(), quiet=False)

    def score_model() -> float:
        model = review.search.model
        scores = {n: model.classify(entry.read(0, entry.frame_count)) for n, entry in index.items()}
        return compute_map(scores, model.grid.frame_seconds, select_events, review.classes)

    results = {"0": score_model()}
    for count in range(ROUND_LENGTH, options.verdicts + 1, ROUND_LENGTH):
        candidates = [review.list_candidates(label, ROUND_LENGTH) for label in review.classes]
        review.save_verdicts(judge_candidates(pd.concat(candidates), events))
        start_time = time.process_time()
        review.learn()
        results[str(count)], learn_seconds = score_model(), time.process_time() - start_time
    (directory / "verdicts.tsv").unlink()
    review.save_verdicts(draw_random_spans(review, events, 50, seed))
    review.learn()
    results |= {"50 random": score_model(), "CPU seconds of the last round": learn_seconds}
    if options.template_rate:
        results["templates"] = match_templates(
            examples, data, options.template_rate, review.classes
        )
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("work_directory", type=Path)
    parser.add_argument("--encoder")
    parser.add_argument("--clips", action="store_true", help="cut the examples out as clips")
    parser.add_argument("--draws", type=int, default=3, help="draws of the examples")
    parser.add_argument("--verdicts", type=int, default=50)
    parser.add_argument("--every", type=int, default=1, help="search every Nth recording")
    parser.add_argument("--template-rate", type=int, help="also match templates, at this rate")
    options = parser.parse_args()
    harness.runtime.tune_process()
    results = pd.DataFrame([simulate_review(options, seed) for seed in range(options.draws)]).T
    print(results.assign(mean=results.mean(axis=1)).round(3).to_string())


if __name__ == "__main__":
    main()
