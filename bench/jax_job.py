"""Trains a small transformer under the profiler: `jax_job.py OUTPUT STEPS`."""

import shutil
import sys
import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp

LAYERS, WIDTH, TOKENS = 12, 64, 32

Layer = dict[str, jax.Array]


def loss(layers: list[Layer], x: jax.Array) -> jax.Array:
    for index, weights in enumerate(layers):
        with jax.named_scope(f"layer{index}/attention"):
            normal = jax.nn.standardize(x)
            query, key, value = (normal @ weights[name] for name in "qkv")
            x = x + jax.nn.softmax(query @ key.mT / WIDTH**0.5) @ value @ weights["o"]
        with jax.named_scope(f"layer{index}/mlp"):
            x = x + jax.nn.gelu(x @ weights["u"]) @ weights["d"]
    return jnp.mean(x**2)


@jax.jit
def train_step(layers: list[Layer], batch: jax.Array) -> list[Layer]:
    updated: list[Layer] = jax.tree.map(
        lambda weight, grad: weight - 1e-4 * grad, layers, jax.grad(loss)(layers, batch)
    )
    return updated


def main(output: str, steps: int) -> None:
    keys = iter(jax.random.split(jax.random.key(0), 6 * LAYERS + 1))
    layers = [{name: 0.02 * jax.random.normal(next(keys), (WIDTH, WIDTH)) for name in "qkvoud"} for _ in range(LAYERS)]
    batch = jax.random.normal(next(keys), (4, TOKENS, WIDTH))
    train_step(layers, batch)[0]["q"].block_until_ready()
    with tempfile.TemporaryDirectory() as logs:
        with jax.profiler.trace(logs):
            for step in range(steps):
                with jax.profiler.StepTraceAnnotation("train", step_num=step):
                    layers = train_step(layers, batch)
                    layers[0]["q"].block_until_ready()
        shutil.move(next(Path(logs).rglob("*.xplane.pb")), output)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
