"""Reviewing detections: the queue, the precision check, and the local server with its page."""
