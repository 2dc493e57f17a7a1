import jax
import jax.numpy as jnp
import planedb
from cycles import CYCLES, STEPS, cycle_done


@jax.jit
def train_step(weights):
    return weights - 0.1 * jax.grad(lambda it: jnp.tanh(it @ it).sum())(weights)


weights = train_step(jnp.ones((64, 64)))
options = jax.profiler.ProfileOptions()
options.python_tracer_level = 0
for cycle in range(CYCLES):
    with planedb.jax_trace(labels={"lr": 0.1}, profiler_options=options):
        for step in range(cycle * STEPS, (cycle + 1) * STEPS):
            with jax.profiler.StepTraceAnnotation("train", step_num=step):
                weights = train_step(weights).block_until_ready()
    cycle_done()
