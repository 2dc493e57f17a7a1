"""Records a small JAX training job as an XPlane: `jax_mlp.py OUTPUT [STEPS]`."""

import glob
import shutil
import sys
import tempfile

import jax
import jax.numpy as jnp

FIRST_STEP = 10


def loss(params, batch):
    with jax.named_scope("encoder"):
        hidden = jnp.tanh(batch @ params["encoder"])
    with jax.named_scope("decoder"):
        output = hidden @ params["decoder"]
    return jnp.mean((output - batch) ** 2)


@jax.jit
def train_step(params, batch):
    grads = jax.grad(loss)(params, batch)
    with jax.named_scope("update"):
        return jax.tree.map(lambda p, g: p - 0.01 * g, params, grads)


@jax.jit
def evaluate(params, batch):
    return loss(params, batch)


def main(output, steps):
    params = {"encoder": jnp.ones((512, 512)) / 512, "decoder": jnp.ones((512, 512)) / 512}
    batch = jnp.ones((256, 512))
    jax.block_until_ready((train_step(params, batch), evaluate(params, batch)))

    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder, profiler_options=options):
            for step in range(FIRST_STEP, FIRST_STEP + steps):
                with jax.profiler.StepTraceAnnotation("train", step_num=step):
                    with jax.profiler.TraceAnnotation("update weights"):
                        params = train_step(params, batch)
                    jax.block_until_ready(params)
            with jax.profiler.TraceAnnotation("validation"):
                float(evaluate(params, batch))
        (recorded,) = glob.glob(f"{folder}/**/*.xplane.pb", recursive=True)
        shutil.move(recorded, output)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 3)
