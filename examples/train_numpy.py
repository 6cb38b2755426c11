"""Trains a linear classifier with only NumPy. The Helm chart's example Job runs it.

python examples/train_numpy.py /data/class-folders
"""

import argparse

import feedmill
import numpy as np
from feedmill import expr, ops

SIZE = 32
LEARNING_RATE = 1e-3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument("--epochs", type=int, default=10)
    args = parser.parse_args()

    image = ops.random_resized_crop(ops.decode(feedmill.IMAGE), size=SIZE, scale=(0.5, 1))
    image = ops.crop_mirror_normalize(image, mirror=expr.coin(0.5), mean=0.5, std=0.5)
    pipeline = feedmill.Pipeline({"images": image, "labels": feedmill.LABEL}, shuffle=True)

    # FEEDMILL_COORDINATOR and the security variables, where they are set, lead the loader to a cluster.
    with feedmill.Loader(pipeline, args.data, args.batch_size) as loader:
        weights = np.zeros((3 * SIZE * SIZE, len(loader.classes)))
        for epoch in range(args.epochs):
            losses = []
            for images, labels in loader:
                inputs, truth = images.reshape(len(images), -1), (np.arange(len(labels)), labels)
                scores = inputs @ weights
                chances = np.exp(scores - np.logaddexp.reduce(scores, axis=1, keepdims=True))
                losses.append(-np.log(chances[truth]).mean())
                chances[truth] -= 1
                weights -= LEARNING_RATE * inputs.T @ chances / len(labels)
            print(f"epoch {epoch}: loss {np.mean(losses):.4f}", flush=True)


if __name__ == "__main__":
    main()
