"""Mix finch syllables into ESC-10's backgrounds, as a stand-in for field recordings of birds.

    python benchmarks/make_bird_calls.py FINCH_DIRECTORY ESC10_DIRECTORY OUTPUT_DIRECTORY

FINCH_DIRECTORY is the output of make_real_sets.py. The clips last 1 to 5 s at 44.1 kHz, and the
calls 50 to 300 ms between 2 and 12 kHz. No song or background occurs in two splits.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from make_real_sets import EVENT_COLUMNS, write_dataset_file, write_table

from harness.audio import AudioFile

SAMPLE_RATE = 44_100
BAND_HZ = (2_000, 12_000)
SNR_RANGE_DB = (-5, 15)
BACKGROUND_CLASSES = ("Rain", "Sea_waves", "Fire_crackling", "Helicopter")
CLIP_COUNTS = {"strong": 600, "select": 150, "test": 300}
BACKGROUND_FOLDS = {"strong": "12", "select": "3", "test": "4"}


def normalize_rms(samples: np.ndarray) -> np.ndarray:
    return samples / (samples.std() + 1e-9)


def synthesize_call(song_directory: Path, syllable: pd.Series) -> np.ndarray:
    """Return the band-limited `syllable`. Every third class is a trill of two repetitions."""
    song = AudioFile.open(song_directory / syllable.filename)
    seconds = np.clip(syllable.offset - syllable.onset, 0.05, 0.15)
    samples = song.span(syllable.onset, seconds).read(SAMPLE_RATE)
    frequencies_hz = np.fft.rfftfreq(len(samples), 1 / SAMPLE_RATE)
    is_in_band = (frequencies_hz >= BAND_HZ[0]) & (frequencies_hz <= BAND_HZ[1])
    samples = np.fft.irfft(np.fft.rfft(samples) * is_in_band, len(samples))
    return normalize_rms(np.tile(samples, 1 if syllable.event_label % 3 else 2))


def make_split(split: str, finch: Path, esc10: Path, output_directory: Path, seed: int) -> None:
    generator = np.random.default_rng(seed)
    syllables = pd.read_csv(finch / f"{split}.tsv", sep="\t")
    syllables_by_class = [table for _, table in syllables.groupby("event_label")]
    backgrounds = [
        AudioFile.open(path).read(SAMPLE_RATE)
        for name in BACKGROUND_CLASSES
        for path in sorted((esc10 / name).glob(f"[{BACKGROUND_FOLDS[split]}]-*.ogg"))
    ]
    (output_directory / split).mkdir(parents=True)
    rows = []
    for index in range(CLIP_COUNTS[split]):
        filename, sample_count = f"{split}_{index}.wav", generator.integers(1, 6) * SAMPLE_RATE
        clip = normalize_rms(backgrounds[generator.integers(len(backgrounds))][:sample_count])
        events = []
        for second in np.flatnonzero(generator.random(len(clip) // SAMPLE_RATE) < 0.6):
            candidates = syllables_by_class[generator.integers(len(syllables_by_class))]
            syllable = candidates.sample(random_state=generator).iloc[0]
            call = synthesize_call(finch / split, syllable)
            start = second * SAMPLE_RATE + generator.integers(SAMPLE_RATE - len(call))
            clip[start : start + len(call)] += call * 10 ** (generator.uniform(*SNR_RANGE_DB) / 20)
            times = np.array([start, start + len(call)]) / SAMPLE_RATE
            events.append((filename, *times.round(4), f"call_{syllable.event_label}"))
        soundfile.write(
            output_directory / split / filename, clip / (2 * abs(clip).max() + 1e-9), SAMPLE_RATE
        )
        rows += events or [(filename, None, None, None)]
    write_table(pd.DataFrame(rows, columns=EVENT_COLUMNS), output_directory / f"{split}.tsv")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("finch_directory", "esc10_directory", "output_directory"):
        parser.add_argument(name, type=Path)
    finch, esc10, output_directory = vars(parser.parse_args()).values()
    for seed, split in enumerate(CLIP_COUNTS):
        make_split(split, finch, esc10, output_directory, seed)
    directories = {split: split for split in CLIP_COUNTS}
    write_dataset_file(output_directory / "dataset.yaml", "Bird calls (mixtures)", directories)


if __name__ == "__main__":
    main()
