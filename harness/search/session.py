"""A search directory: its index, its model, and refitting that model to examples and verdicts."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.torch
import torch
from torch import Tensor

from harness.audio import AudioError, AudioFile, AudioInfo, name_recordings
from harness.audio.info_cache import inspect_audio_files
from harness.audio.paths import match_recordings
from harness.data.seen_audio import merge_seen_audio
from harness.data.windows.extraction import extract_windows
from harness.data.windows.time_grid import TimeGrid
from harness.errors import HarnessError, format_truncated_list
from harness.experiment.locks import create_lock
from harness.experiment.store import Store
from harness.inference.serialization import load_model
from harness.registry import PluginSpec, Registry
from harness.registry.options import OptionError
from harness.registry.plugins import split_plugin_config
from harness.registry.source_hashing import get_library_versions
from harness.runtime import resolve_device
from harness.search import inputs as layout
from harness.search.candidates import order_candidates, select_unreviewed
from harness.search.classifier import Frames, fit_classifier, sample_frames
from harness.search.detections import find_detections
from harness.search.examples import extract_examples, read_examples
from harness.search.index import STORE_KIND, build_index, read_span, sample_background
from harness.search.model import SearchModel
from harness.search.verdicts import Verdict, read_verdicts, resolve_verdicts
from harness.storage.files import atomic_write
from harness.storage.hashing import hash_json
from harness.tables.parsing.escaping import escape_cell, escape_filename, write_delimited

logger = logging.getLogger(__name__)

SAMPLED_WINDOW_COUNT = 64
"""The windows of the recordings on which the projection is fitted."""
EXAMPLE_SHARE = 0.2
BACKGROUND_FRAME_COUNT = 1500
LISTED_CANDIDATE_COUNT = 200


class Search:
    """Opens the search in `directory`, and embeds whatever its store lacks."""

    def __init__(self, directory: Path, inputs: layout.Inputs, device: str, quiet: bool) -> None:
        self.directory, self.store = directory, Store.open(inputs.store)
        self.examples = read_examples(Path(str(inputs.examples)))
        self.errors: list[AudioError] = []
        """Why each recording that is left out cannot be read."""
        self.recordings = self._open_recordings(inputs)
        hashes = {name: self.audio_info[a.path].content_hash for name, a in self.recordings.items()}
        self._check_verdict_audio(inputs.content_hashes, hashes)
        with self.store.in_use():
            self.model, frames = self._open_model(inputs, device)
            self.example_embeddings = list(map(self.model.embed, frames))
            inputs.model_copy(update={"content_hashes": inputs.content_hashes | hashes}).write(
                directory
            )
            self.index, errors = build_index(self.recordings, hashes, self.model, self.store, quiet)
        self.errors += errors
        if not self.index:
            raise self.errors[0]
        self.detections: dict[str, pd.DataFrame] = {}
        self.queues: dict[str, pd.DataFrame] = {}
        self.learn()

    def _open_recordings(self, inputs: layout.Inputs) -> dict[str, AudioFile]:
        paths = name_recordings(inputs.audio)
        example_paths = dict.fromkeys(example.path for example in self.examples)
        cache_path = self.store.get_cache_path(f"audio-{hash_json(str(self.directory.resolve()))}")
        results = inspect_audio_files([*{*paths.values(), *example_paths}], cache_path)
        self.audio_info: dict[Path, AudioInfo] = {}
        for path, result in sorted(results.items()):
            if not isinstance(result, AudioError):
                self.audio_info[path] = result
            elif path in example_paths:
                raise result
            else:
                self.errors.append(result)
            if path in example_paths and self.audio_info[path].silent:
                raise HarnessError(f"The example {path} holds only digital silence.")
        readable = {name: path for name, path in paths.items() if path in self.audio_info}
        if not readable:
            raise self.errors[0]
        return {name: self.audio_info[path].open(path) for name, path in readable.items()}

    def _check_verdict_audio(self, previous: Mapping[str, str], current: Mapping[str, str]) -> None:
        """Reject other audio under a name that has verdicts, as on a second memory card."""
        for filename in layout.VERDICTS_FILENAME, layout.CHECKS_FILENAME:
            names = sorted({v.filename for v in read_verdicts(self.directory / filename)})
            changed = [
                n for n in names if n in previous and current.get(n, previous[n]) != previous[n]
            ]
            if changed:
                raise HarnessError(
                    f"{self.directory / filename} has verdicts on other audio with the same name: "
                    f"{format_truncated_list(changed)}. Rename the new recordings, or choose "
                    "another --out."
                )

    def _open_model(self, inputs: layout.Inputs, device: str) -> tuple[SearchModel, list[Tensor]]:
        """Return the saved model or a new one, and the encoder's output for each example."""
        registry = Registry.discover(inputs.plugins)
        try:
            spec = registry.resolve("features", *split_plugin_config(inputs.encoder or ""))
        except OptionError as error:
            raise HarnessError(f"--encoder: {error}") from None
        model = self._load_model(spec, inputs, device)
        is_new = model is None
        model = model or SearchModel.create(spec, registry, resolve_device(device))
        windows = _sample_windows(list(self.recordings.values()), model.grid)
        metadata = dict(model.detector.metadata)
        sample = [(self.audio_info[w.path].content_hash, w.start) for w in windows]
        self.sample_hash: str = metadata.get("sample_hash") or hash_json(sample)

        def write_examples(directory: Path) -> None:
            frames = extract_examples(self.examples, windows, model.extractor)
            tensors = {str(index): tensor for index, tensor in enumerate(frames)}
            safetensors.torch.save_file(tensors, directory / "examples.safetensors")

        fields = [registry.get_fingerprint(spec), self.sample_hash, self._describe_examples()]
        entry = self.store.build(
            f"{STORE_KIND}-{hash_json(fields)}", "examples", {}, write_examples
        )
        tensors = safetensors.torch.load((entry / "examples.safetensors").read_bytes())
        frames = [tensors[str(index)] for index in range(len(self.examples))]
        if is_new:
            background = [
                window.extracted[""][: model.grid.count_frames(window.duration) : 2]
                for window in extract_windows(enumerate(windows), {"": model.extractor})
            ]
            model.probe.fit_projection(
                model.finish(torch.cat(background)), model.finish(torch.cat(frames)), EXAMPLE_SHARE
            )
        return model, frames

    def _load_model(
        self, spec: PluginSpec, inputs: layout.Inputs, device: str
    ) -> SearchModel | None:
        directory = self.directory / layout.MODEL_DIRECTORY
        if not directory.exists():
            return None
        detector = load_model(directory, device, inputs.plugins)
        model = SearchModel(detector, Registry.discover(inputs.plugins))
        model.probe.cpu()
        return model if model.extractor.spec == spec else None

    def _describe_examples(self) -> list[Any]:
        return [
            [
                self.audio_info[e.path].content_hash,
                e.label,
                e.onset,
                e.offset,
                e.is_clip,
                e.is_positive,
            ]
            for e in self.examples
        ]

    def learn(self) -> bool:
        """Refit and save the model if the examples or verdicts have changed. Return whether so."""
        path = self.directory / layout.VERDICTS_FILENAME
        verdicts = read_verdicts(path)
        example_classes = {example.label for example in self.examples}
        paths = {name: self.recordings[name].path for name in self.index}
        resolved = resolve_verdicts(verdicts, paths, example_classes)
        unknown_names = {v.filename for v in verdicts} - match_recordings(
            [v.filename for v in verdicts], paths
        ).keys()
        if unknown_names:
            names = format_truncated_list(sorted(unknown_names))
            logger.warning(
                f"{path}: verdicts on recordings outside this search are not used: {names}."
            )
        for verdict in resolved:
            if verdict.onset >= self.recordings[verdict.filename].duration:
                raise HarnessError(
                    f"{path}: the onset {verdict.onset:g} is after the end of {verdict.filename}."
                )
        decided = sorted((v for v in resolved if v.verdict != "unsure"), key=lambda v: v.key)
        rows = [[self._hash_recording(v.filename), *v.key[1:], v.verdict] for v in decided]
        labels_hash = hash_json([self._describe_examples(), sorted(rows)])
        is_changed = labels_hash != self.model.detector.metadata.get("labels_hash")
        if is_changed:
            self.model = self._fit_model(decided, labels_hash)
            self.save_model()
        if is_changed or not self.detections:
            self.detections = find_detections(self.model, self.index)
        verdicts_by_class = defaultdict(list)
        for verdict in resolved:
            verdicts_by_class[verdict.event_label].append(verdict)
        self.queues = {
            label: order_candidates(detections, verdicts_by_class[label])
            for label, detections in self.detections.items()
        }
        self.candidates = pd.concat(
            select_unreviewed(queue, verdicts_by_class[label], LISTED_CANDIDATE_COUNT)
            for label, queue in self.queues.items()
        ).reset_index(drop=True)
        _write_candidates(self.directory / layout.CANDIDATES_FILENAME, self.candidates)
        return is_changed

    def _hash_recording(self, filename: str) -> str:
        return self.audio_info[self.recordings[filename].path].content_hash

    def _fit_model(self, verdicts: Iterable[Verdict], labels_hash: str) -> SearchModel:
        spans: dict[tuple[str, bool], list[Frames]] = defaultdict(list)
        durations, seen_spans = defaultdict(list), defaultdict(list)
        for example, frames in zip(self.examples, self.example_embeddings, strict=True):
            spans[example.label, example.is_positive].append(frames)
            seen_spans[self.audio_info[example.path].content_hash].append(
                (example.onset, example.offset)
            )
            if example.is_positive:
                durations[example.label].append(example.offset - example.onset)
        for verdict in verdicts:
            frames = read_span(
                self.index[verdict.filename], self.model.grid, verdict.onset, verdict.offset
            )
            spans[verdict.event_label, verdict.verdict == "yes"].append(sample_frames(frames))
            seen_spans[self._hash_recording(verdict.filename)].append(
                (verdict.onset, verdict.offset)
            )
        classes = sorted(label for label, is_positive in spans if is_positive)
        background = sample_background(list(self.index.values()), BACKGROUND_FRAME_COUNT)
        weights = [fit_classifier(spans[c, True], spans[c, False], background) for c in classes]
        metadata = {
            "sample_hash": self.sample_hash,
            "labels_hash": labels_hash,
            "external_data": True,
            "versions": get_library_versions(),
        }
        model = self.model.replace_classifier(
            classes,
            np.array(weights),
            min(float(np.median(values)) for values in durations.values()),
            metadata,
        )
        model.detector.seen_audio = merge_seen_audio(seen_spans)
        return model

    def save_model(self) -> None:
        with create_lock(self.directory / f".{layout.MODEL_DIRECTORY}.lock"):
            self.model.save(self.directory / layout.MODEL_DIRECTORY)


def _sample_windows(recordings: Sequence[AudioFile], grid: TimeGrid) -> list[AudioFile]:
    """Return at most `SAMPLED_WINDOW_COUNT` windows, evenly spaced over `recordings`."""
    seconds = grid.window_samples / grid.sample_rate
    counts = [max(1, int(audio.duration // seconds)) for audio in recordings]
    starts = np.cumsum([0, *counts])
    positions = np.unique(np.arange(SAMPLED_WINDOW_COUNT) * starts[-1] // SAMPLED_WINDOW_COUNT)
    indices = np.searchsorted(starts, positions, side="right") - 1
    return [
        recordings[index].span(float(position - starts[index]) * seconds, seconds)
        for index, position in zip(indices, positions, strict=True)
    ]


def _write_candidates(path: Path, candidates: pd.DataFrame) -> None:
    with atomic_write(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        rows = [
            (escape_filename(filename), onset, offset, escape_cell(label), round(confidence, 4))
            for filename, onset, offset, label, confidence in candidates.itertuples(index=False)
        ]
        write_delimited(file, [candidates.columns, *rows], "\t")
