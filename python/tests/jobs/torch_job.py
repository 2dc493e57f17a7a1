import planedb
import torch
from cycles import CYCLES, STEPS, cycle_done

model = torch.nn.Linear(8, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
schedule = torch.profiler.schedule(wait=0, warmup=1, active=STEPS, repeat=CYCLES)
with torch.profiler.profile(schedule=schedule, on_trace_ready=planedb.torch_handler(labels={"lr": 0.1})) as profiler:
    for _ in range(CYCLES):
        for _ in range(1 + STEPS):
            optimizer.zero_grad()
            model(torch.ones(4, 8)).sum().backward()
            optimizer.step()
            profiler.step()
        cycle_done()
