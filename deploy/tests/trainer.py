"""Prints a digest of each batch of one long epoch. A line of input sets the seconds per step, or if empty stops it."""

import hashlib
import os
import sys
import threading
import time

import feedmill
from feedmill import expr, ops

step_seconds = float(sys.argv[1])


def obey():
    global step_seconds
    while line := sys.stdin.readline().strip():
        step_seconds = float(line)
    os._exit(0)


threading.Thread(target=obey, daemon=True).start()
image = ops.random_resized_crop(ops.decode(feedmill.IMAGE), size=32)
image = ops.crop_mirror_normalize(image, mirror=expr.coin(0.5), mean=0.45, std=0.225, dtype="f16")
pipeline = feedmill.Pipeline({"images": image, "labels": feedmill.LABEL}, shuffle=True)
data = os.environ.get("DATA", "/usr/share/feedmill/samples")
for batch in feedmill.Loader(pipeline, data, 4, epoch_length=1_000_000, prefetch=8):
    print(hashlib.sha256(b"".join(part.tobytes() for part in (*batch, batch.ids))).hexdigest(), flush=True)
    time.sleep(step_seconds)
