import paddle
import planedb
from cycles import CYCLES, STEPS, cycle_done

model = paddle.nn.Linear(8, 1)
optimizer = paddle.optimizer.SGD(0.1, parameters=model.parameters())
scheduler = paddle.profiler.make_scheduler(closed=0, ready=1, record=STEPS, repeat=CYCLES)
handler = planedb.paddle_handler(labels={"lr": 0.1})
with paddle.profiler.Profiler(scheduler=scheduler, on_trace_ready=handler) as profiler:
    for _ in range(CYCLES):
        for _ in range(1 + STEPS):
            optimizer.clear_grad()
            model(paddle.ones([4, 8])).sum().backward()
            optimizer.step()
            profiler.step()
        cycle_done()
