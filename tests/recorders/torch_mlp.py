"""Records a small PyTorch training job as Kineto JSON: `torch_mlp.py OUTPUT [cpu|cuda]`.

Prints the kernel totals that PyTorch itself reports, for tests to compare with.
"""

import sys

import torch
from torch import nn, profiler


def replayer(model, batch):
    """Captures the model's forward pass as a CUDA graph."""
    graph = torch.cuda.CUDAGraph()
    with torch.no_grad(), torch.cuda.graph(graph):
        model(batch)
    return graph.replay


def main(output, device):
    model = nn.Sequential(nn.Linear(256, 512), nn.ReLU(), nn.Linear(512, 256)).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    batch = torch.ones(64, 256)
    model(batch.to(device)).sum().backward()
    replay = replayer(model, batch.to(device)) if device == "cuda" else None

    with profiler.profile(
        schedule=profiler.schedule(wait=0, warmup=1, active=2, repeat=1),
        with_stack=True,
        record_shapes=True,
        profile_memory=True,
        experimental_config=profiler._ExperimentalConfig(enable_cuda_sync_events=True),
    ) as recording:
        for _ in range(3):
            with profiler.record_function("load batch"):
                inputs = batch.to(device)
            with profiler.record_function("compute gradients"):
                model(inputs).square().mean().backward()
            optimizer.step()
            if replay:
                side = torch.cuda.Stream()
                side.wait_stream(torch.cuda.current_stream())
                with profiler.record_function("decode"), torch.cuda.stream(side):
                    replay()
                torch.cuda.synchronize()
            recording.step()
    recording.export_chrome_trace(output)

    kernels = [
        event.duration_ns()
        for event in recording.profiler.kineto_results.events()
        if event.device_type() == torch.autograd.DeviceType.CUDA
        and not event.is_user_annotation()
        and not event.name().startswith(("Memcpy", "Memset"))
        and not event.name().endswith((" Sync", "Wait Event"))
    ]
    print(f"{len(kernels)} kernels, {sum(kernels)} ns")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2] if len(sys.argv) > 2 else "cpu")
