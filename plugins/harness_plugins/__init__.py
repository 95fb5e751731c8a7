"""The built-in plugins. Each is an import path, so that it is imported only when used."""

from collections.abc import Mapping

from harness import hookimpl


def _qualify(package: str, **targets: str) -> dict[str, str]:
    return {name: f"{__name__}.{package}.{target}" for name, target in targets.items()}


@hookimpl
def register_features() -> dict[str, str]:
    return _qualify(
        "features",
        log_mel="log_mel:LogMel",
        pcen="pcen:PCEN",
        encoder="encoder:HuggingFaceEmbeddings",
        encoder_input="encoder:EncoderInput",
        frame_mn10="frame_mn10:FrameMN10Embeddings",
        frame_mn10_mel="frame_mn10:FrameMN10Mel",
        birdnet="birdnet:BirdNETEmbeddings",
        onnx_encoder="onnx_encoder:OnnxEncoder",
        yamnet="yamnet:YAMNetEmbeddings",
        yamnet_mel="yamnet:YAMNetMel",
    )


@hookimpl
def register_models() -> dict[str, str]:
    return _qualify(
        "models",
        crnn="crnn:CRNN",
        rcrnn="rcrnn:RCRNN",
        skip_crnn="skip_crnn:SkipCRNN",
        fdy_crnn="fdy_crnn:FrequencyDynamicCRNN",
        encoder_gru="encoder_gru:EncoderGRU",
        frame_mn10="frame_mn10:FrameMN10Classifier",
        yamnet="yamnet:YAMNetClassifier",
        yamnet_gru="yamnet:YAMNetGRU",
    ) | {"linear_probe": "harness.search.probe:LinearProbe"}


@hookimpl
def register_losses() -> dict[str, str]:
    return _qualify("losses", bce="bce:BCE", interpolated_bce="interpolated_bce:InterpolatedBCE")


@hookimpl
def register_trainers() -> dict[str, str]:
    return _qualify(
        "trainers",
        supervised="supervised:Supervised",
        mean_teacher="mean_teacher:MeanTeacher",
        noisy_student="noisy_student:NoisyStudent",
    )


@hookimpl
def register_optimisers() -> dict[str, str]:
    return _qualify("optimisers", adam="adam:build_adam", muon="muon:Muon")


@hookimpl
def register_augmentations() -> dict[str, str]:
    return _qualify(
        "augmentations",
        spec_augment="spec_augment:SpecAugment",
        mixup="mixup:Mixup",
        shift="shift:Shift",
        gaussian_noise="gaussian_noise:GaussianNoise",
        filter_augment="filter_augment:FilterAugment",
        overlay="overlay:Overlay",
        reverb="reverb:Reverb",
        stationary_noise="stationary_noise:StationaryNoise",
        stretch="stretch:Stretch",
        splice="splice:Splice",
        embedding_dropout="embedding_dropout:EmbeddingDropout",
    )


@hookimpl
def register_ensemblers() -> dict[str, str]:
    return _qualify(
        "ensemblers",
        top_k="top_k:TopK",
        best_per_fold="best_per_fold:BestPerFold",
        average="average:Average",
    )


@hookimpl
def register_decoders() -> dict[str, str]:
    return _qualify(
        "decoders",
        median_filter="median_filter:MedianFilter",
        fitted_median="fitted_median:FittedMedian",
        tag_mask="tag_mask:TagMask",
        boxes="boxes:Boxes",
    )


@hookimpl
def register_detectors() -> dict[str, str]:
    return _qualify(
        "detectors",
        audioset="audioset:describe_audioset_detector",
        audioset_strong="audioset:describe_audioset_strong_detector",
    )


@hookimpl
def register_metrics() -> Mapping[str, str]:
    from harness_plugins.metrics import METRICS

    return METRICS


@hookimpl
def register_configurators() -> dict[str, str]:
    return _qualify("configurators", rules="rules:Rules")


@hookimpl
def register_label_formats() -> dict[str, str]:
    return {
        "desed": "harness.tables.formats.desed:TableFormat",
        "audacity": "harness.tables.formats.audacity:AudacityFormat",
        "raven": "harness.tables.formats.raven:RavenFormat",
        "textgrid": "harness.tables.formats.textgrid:TextGridFormat",
        "label_studio": "harness.tables.formats.label_studio:LabelStudioFormat",
        "json": "harness.tables.formats.detections_json:DetectionsJsonFormat",
    }
