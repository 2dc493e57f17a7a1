// Makes the NVTX and driver calls that XLA makes. It is a library of its own, and so has its own copy of NVTX.
#pragma once

#include "../standin/driver.h"

// Starts CUDA, names the device and the calling thread, and gives a new stream named `Compute`.
struct stream *xla_start(uint32_t device);

// Launches three kernels, each under an op of jit_train_step, and does not wait for them.
void xla_train_step(struct stream *);

// Likewise one kernel of jit_evaluate, a module with no common prefix.
void xla_evaluate(struct stream *);
