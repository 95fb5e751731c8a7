"""The built-in metrics, and the official tools as metrics that confirm them."""

_BUILTIN = "harness.scoring"
_OFFICIAL = "harness_plugins.metrics.official"

METRICS = {
    "event_f1": f"{_BUILTIN}:EventF1",
    "event_precision": f"{_BUILTIN}:EventPrecision",
    "event_recall": f"{_BUILTIN}:EventRecall",
    "event_error_rate": f"{_BUILTIN}:EventErrorRate",
    "segment_f1": f"{_BUILTIN}:SegmentF1",
    "segment_precision": f"{_BUILTIN}:SegmentPrecision",
    "segment_recall": f"{_BUILTIN}:SegmentRecall",
    "intersection_f1": f"{_BUILTIN}:IntersectionF1",
    "intersection_precision": f"{_BUILTIN}:IntersectionPrecision",
    "intersection_recall": f"{_BUILTIN}:IntersectionRecall",
    "tag_f1": f"{_BUILTIN}:TagF1",
    "tag_precision": f"{_BUILTIN}:TagPrecision",
    "tag_recall": f"{_BUILTIN}:TagRecall",
    "tag_map": f"{_BUILTIN}:TagMap",
    "psds": f"{_BUILTIN}:Psds",
    "psds1": f"{_BUILTIN}:Psds1",
    "psds2": f"{_BUILTIN}:Psds2",
    "psds1_exact": f"{_BUILTIN}:ExactPsds1",
    "psds2_exact": f"{_BUILTIN}:ExactPsds2",
    "sed_eval_event_f1": f"{_OFFICIAL}:SedEvalEventF1",
    "sed_eval_event_precision": f"{_OFFICIAL}:SedEvalEventPrecision",
    "sed_eval_event_recall": f"{_OFFICIAL}:SedEvalEventRecall",
    "sed_eval_event_error_rate": f"{_OFFICIAL}:SedEvalEventErrorRate",
    "sed_eval_segment_f1": f"{_OFFICIAL}:SedEvalSegmentF1",
    "psds_eval_intersection_f1": f"{_OFFICIAL}:PsdsEvalIntersectionF1",
    "psds_eval_psds1": f"{_OFFICIAL}:PsdsEvalPsds1",
    "psds_eval_psds2": f"{_OFFICIAL}:PsdsEvalPsds2",
    "sed_scores_eval_psds1": f"{_OFFICIAL}:SedScoresEvalPsds1",
    "sed_scores_eval_psds2": f"{_OFFICIAL}:SedScoresEvalPsds2",
    "official_psds": f"{_OFFICIAL}:OfficialPsds",
}
