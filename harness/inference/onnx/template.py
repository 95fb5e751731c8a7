"""`TimeGrid`'s windowing and stitching in ONNX's text syntax, as a `string.Template`.

The exporter appends the network to the body of the Scan node: it maps `window` and `valid` to
`window_scores`. It also adds the initializer `fade`. Cast's `to` is 1 for float, 7 for int64 and 11
for double.

`with_tags` is an input with a default value, not a second output, so that
`(scores,) = session.run(None, {"waveform": samples})` unpacks one result.
"""

GRAPH_TEMPLATE = """
<ir_version: 10, opset_import: ["": $opset]>
detector (float[samples] waveform, bool with_tags) => (float[frames, classes] scores)
<bool with_tags = {0}, int64 zero = {0}, int64 one = {1}, int64 two = {2}, float silence = {0},
 int64 window_samples = {$window_samples}, int64 window_frames = {$window_frames},
 int64 frame_samples = {$frame_samples}, int64 hop = {$hop},
 int64 min_unmirrored_samples = {$min_unmirrored_samples},
 int64 dc_segment_count = {$dc_segment_count}, int64[2] dc_shape = {$dc_segment_count, -1},
 float min_dc_offset = {$min_dc_offset}, float min_dc_ratio = {$min_dc_ratio},
 int64[1] axis0 = {0}, int64[1] axis1 = {1}, int64[1] axis2 = {2},
 int64[1] class_count = {$class_count}, int64[1] column_count = {$column_count},
 int64[2] padding = {0, $window_samples}, int64[3] window_ages = {0, 1, 2}>
{
    # TimeGrid.frame_count
    sample_count = Size(waveform)
    sample_count_double = Cast<to = 11>(sample_count)
    frame_samples_double = Cast<to = 11>(frame_samples)
    exact_count = Div(sample_count_double, frame_samples_double)
    rounded_count_double = Round(exact_count)
    rounded_count = Cast<to = 7>(rounded_count_double)
    positive_count = Max(rounded_count, one)
    single_window_count = Min(positive_count, window_frames)
    is_long = Greater(sample_count, window_samples)
    frame_count = Where(is_long, positive_count, single_window_count)

    # TimeGrid.window_starts
    covered_frames = Max(frame_count, window_frames)
    last_start = Sub(covered_frames, window_frames)
    hop_minus_one = Sub(hop, one)
    ceiling_numerator = Add(last_start, hop_minus_one)
    hop_count = Div(ceiling_numerator, hop)
    window_count = Add(hop_count, one)
    window_indices = Range(zero, window_count, one)
    hop_multiples = Mul(window_indices, hop)
    hop_starts = Min(hop_multiples, last_start)
    even_numerators = Mul(window_indices, last_start)
    even_denominator = Max(hop_count, one)
    even_starts = Div(even_numerators, even_denominator)

    frame_indices = Range(zero, window_frames, one)
    valid = Less(frame_indices, frame_count)
    sample_indices = Range(zero, window_samples, one)
    padded = Pad(waveform, padding)
    windows = Scan<
        num_scan_inputs = 1,
        body = window_body (int64 start_frame)
            => (float[$window_frames, $column_count] window_scores) {
            start_sample = Mul(start_frame, frame_samples)
            begin = Unsqueeze(start_sample, axis0)
            end = Add(begin, window_samples)
            sliced = Slice(padded, begin, end)
            remaining_samples = Sub(sample_count, start_sample)
            length = Min(remaining_samples, window_samples)

            # remove_dc_offset
            segment_length = Div(length, dc_segment_count)
            has_segments = Greater(segment_length, zero)
            positive_segment_length = Max(segment_length, one)
            segmented_length = Mul(positive_segment_length, dc_segment_count)
            segmented_end = Unsqueeze(segmented_length, axis0)
            segmented = Slice(sliced, axis0, segmented_end)
            segments = Reshape(segmented, dc_shape)
            segment_means = ReduceMean<keepdims = 0>(segments, axis1)
            mean = ReduceMean<keepdims = 0>(segment_means)
            deviations = Sub(segment_means, mean)
            absolute_deviations = Abs(deviations)
            mean_deviation = ReduceMean<keepdims = 0>(absolute_deviations)
            scaled_deviation = Mul(mean_deviation, min_dc_ratio)
            dc_threshold = Max(scaled_deviation, min_dc_offset)
            absolute_mean = Abs(mean)
            is_above_threshold = GreaterOrEqual(absolute_mean, dc_threshold)
            has_dc_offset = And(is_above_threshold, has_segments)
            dc_offset = Where(has_dc_offset, mean, silence)
            centered = Sub(sliced, dc_offset)

            # TimeGrid.prepare_window
            last_index = Sub(length, one)
            double_last_index = Mul(last_index, two)
            period = Max(double_last_index, one)
            phases = Mod(sample_indices, period)
            reversed_phases = Sub(period, phases)
            mirrored_indices = Min(phases, reversed_phases)
            mirrored = Gather(centered, mirrored_indices)
            is_audio = Less(sample_indices, length)
            is_mirrored = Less(length, min_unmirrored_samples)
            is_kept = Or(is_audio, is_mirrored)
            window = Where(is_kept, mirrored, silence)
        }
    >(${spacing}_starts)

    # TimeGrid.stitch. Each frame gathers its newest window and the two before it. Scattering the
    # windows instead would repeat indices, on which ONNX Runtime's threads race.
    frame_range = Range(zero, frame_count, one)
    frame_column = Unsqueeze(frame_range, axis1)
    hop_newest = Div(frame_column, hop)
    next_frames = Add(frame_column, one)
    scaled_frames = Mul(next_frames, even_denominator)
    newest_numerators = Sub(scaled_frames, one)
    newest_denominator = Max(last_start, one)
    even_newest = Div(newest_numerators, newest_denominator)
    newest = Min(${spacing}_newest, hop_count)
    candidates = Sub(newest, window_ages)
    is_window = GreaterOrEqual(candidates, zero)
    source_windows = Max(candidates, zero)
    source_starts = Gather(${spacing}_starts, source_windows)
    positions = Sub(frame_column, source_starts)
    is_inside = Less(positions, window_frames)
    source_frames = Where(is_inside, positions, zero)
    is_source = And(is_window, is_inside)
    source_mask = Unsqueeze(is_source, axis2)
    source_fades = Gather(fade, source_frames)
    weights = Where(source_mask, source_fades, silence)
    first_rows = Mul(source_windows, window_frames)
    source_rows = Add(first_rows, source_frames)
    rows = Flatten<axis = 2>(windows)
    output_columns = Where(with_tags, column_count, class_count)
    output_rows = Slice(rows, axis0, output_columns, axis1)
    values = Gather(output_rows, source_rows)
    weighted_values = Mul(values, weights)
    total = ReduceSum<keepdims = 0>(weighted_values, axis1)
    weight = ReduceSum<keepdims = 0>(weights, axis1)
    scores = Div(total, weight)
}
"""
