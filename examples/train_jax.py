"""Trains a linear classifier in JAX, on a pipeline that is built from operators.

python examples/train_jax.py /data/class-folders
"""

import argparse

import feedmill
import jax
import jax.numpy as jnp
from feedmill import expr, ops

SIZE = 32
LEARNING_RATE = 1e-3


@jax.jit
def step(weights: jax.Array, images: jax.Array, labels: jax.Array, valid: jax.Array) -> tuple[jax.Array, ...]:
    def mean_loss(weights: jax.Array) -> jax.Array:
        scores = jax.nn.log_softmax(images.reshape(len(images), -1) @ weights)
        return -(scores[jnp.arange(len(labels)), labels] * valid).sum() / jnp.maximum(valid.sum(), 1)

    loss, gradient = jax.value_and_grad(mean_loss)(weights)
    return weights - LEARNING_RATE * gradient, loss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument("--epochs", type=int, default=10)
    args = parser.parse_args()

    image = ops.decode(feedmill.IMAGE)
    image = ops.random_resized_crop(image, size=SIZE, scale=(0.5, 1))
    image = ops.crop_mirror_normalize(image, mirror=expr.coin(0.5), mean=0.5, std=0.5, layout="hwc")
    pipeline = feedmill.Pipeline({"images": image, "labels": feedmill.LABEL}, shuffle=True)

    # With padding all batches have one shape, so the step compiles once.
    with feedmill.Loader(pipeline, args.data, args.batch_size, framework="jax", pad_last=True) as loader:
        weights = jnp.zeros((SIZE * SIZE * 3, len(loader.classes)))
        for epoch in range(args.epochs):
            losses = []
            for batch in loader:
                weights, loss = step(weights, batch["images"], batch["labels"], batch.valid)
                losses.append(loss)
            print(f"epoch {epoch}: loss {sum(losses) / len(losses):.4f}")


if __name__ == "__main__":
    main()
