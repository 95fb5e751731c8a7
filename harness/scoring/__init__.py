"""Sound event detection metrics, with bootstrap intervals. Needs only NumPy."""

from harness.scoring.alignment import align_output
from harness.scoring.analysis.counts import CountMetric, summarize_counts
from harness.scoring.analysis.precision_recall import (
    PrecisionRecallCurves,
    compute_precision_recall_curves,
)
from harness.scoring.evaluation import evaluate, get_standard_metrics
from harness.scoring.files.output_files import (
    THRESHOLDS_FILENAME,
    read_operating_points,
    read_output,
    read_scores,
    read_thresholds,
    write_thresholds,
)
from harness.scoring.files.storage import load_scored, save_scored
from harness.scoring.frame_scores import FrameScores
from harness.scoring.ground_truth import Truth
from harness.scoring.metrics.base import Metric, Score, Weights
from harness.scoring.metrics.clip_based import TagF1, TagMap, TagPrecision, TagRecall
from harness.scoring.metrics.collar_based import (
    EventErrorRate,
    EventF1,
    EventPrecision,
    EventRecall,
)
from harness.scoring.metrics.intersection_based import (
    IntersectionF1,
    IntersectionPrecision,
    IntersectionRecall,
)
from harness.scoring.metrics.psds import ExactPsds1, ExactPsds2, Psds, Psds1, Psds2
from harness.scoring.metrics.segment_based import SegmentF1, SegmentPrecision, SegmentRecall
from harness.scoring.output import Output
from harness.scoring.statistics.bootstrap import compute_interval
from harness.scoring.statistics.comparison import Difference, compare, evaluate_system, mean_score
from harness.tables import Events, write_score_file

__all__ = [
    "THRESHOLDS_FILENAME",
    "CountMetric",
    "Difference",
    "EventErrorRate",
    "EventF1",
    "EventPrecision",
    "EventRecall",
    "Events",
    "ExactPsds1",
    "ExactPsds2",
    "FrameScores",
    "IntersectionF1",
    "IntersectionPrecision",
    "IntersectionRecall",
    "Metric",
    "Output",
    "PrecisionRecallCurves",
    "Psds",
    "Psds1",
    "Psds2",
    "Score",
    "SegmentF1",
    "SegmentPrecision",
    "SegmentRecall",
    "TagF1",
    "TagMap",
    "TagPrecision",
    "TagRecall",
    "Truth",
    "Weights",
    "align_output",
    "compare",
    "compute_interval",
    "compute_precision_recall_curves",
    "evaluate",
    "evaluate_system",
    "get_standard_metrics",
    "load_scored",
    "mean_score",
    "read_operating_points",
    "read_output",
    "read_scores",
    "read_thresholds",
    "save_scored",
    "summarize_counts",
    "write_score_file",
    "write_thresholds",
]
