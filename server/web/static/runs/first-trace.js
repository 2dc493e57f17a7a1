// What an empty store shows: how to record a trace and send it.

import { card, div } from "../components/elements.js";
import { h } from "../libraries.js";

const RECORDERS = [
  [
    "PyTorch",
    'with torch.profiler.profile(with_stack=True) as p:\n    train_step()\np.export_chrome_trace("trace.json")',
  ],
  ["JAX", 'with jax.profiler.trace("logs"):\n    train_step().block_until_ready()\n# writes logs/**/*.xplane.pb'],
  ["Nsight Systems", "nsys profile --export=sqlite -o trace \\\n    python train.py\n# writes trace.sqlite"],
];

export function FirstTrace() {
  const url = new URL("ingest?run=baseline", location.href);
  return card(
    "Send your first trace",
    null,
    div(
      "first-trace",
      h("p", null, "Record a few steps of your job."),
      div(
        "recorders",
        RECORDERS.map(([name, code]) => div("", h("h3", null, name), h("pre", null, code))),
      ),
      h("p", null, "Then drop the file on this page, or post it from the machine that recorded it."),
      h("pre", null, `curl --data-binary @trace.json '${url}'`),
    ),
  );
}
