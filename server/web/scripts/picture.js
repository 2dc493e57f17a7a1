// Takes docs/images/timeline.png, of a made-up training job. It needs what the tests need.

import { join } from "node:path";
import { ROOT, launchBrowser, settled, startServer } from "../tests/harness.js";
import { US, jsonLines } from "../tests/traces.js";

const GEMM = "sm90_xmma_gemm_bf16_tilesize128x256x64";
const MODULES = {
  Attention: [
    ["aten::layer_norm", "layer_norm_kernel", 38],
    ["aten::linear", GEMM, 170],
    ["aten::attention", "flash_attention_kernel", 290],
    ["aten::add", "add_kernel", 24],
  ],
  MLP: [
    ["aten::linear", GEMM, 235],
    ["aten::gelu", "gelu_kernel", 52],
    ["aten::linear", GEMM, 220],
    ["aten::add", "add_kernel", 24],
  ],
};

const records = [
  { type: "process", pid: 4711, name: "train.py" },
  { type: "device", device: 0, name: "GPU 0" },
  ...[
    [1, "main"],
    [2, "data loader"],
  ].map(([tid, name]) => ({ type: "thread", pid: 4711, tid, name })),
  ...[
    [7, "compute"],
    [13, "copy"],
    [20, "NCCL"],
  ].map(([stream, name]) => ({ type: "stream", stream, name })),
];
let [now, memory] = [0, 9e9];
const free = { 7: 0, 13: 0, 20: 0 };

/** A host event that lasts as long as `body`. */
function span(kind, name, body, more) {
  const start = (now += 2 * US);
  body();
  records.push({ type: "span", kind, name, pid: 4711, tid: 1, start, dur_ns: (now += 3 * US) - start, ...more });
}

function launch(op, name, us, stream = 7, type = "kernel") {
  span(
    "op",
    op,
    () => {
      const shared = { pid: 4711, correlation_id: records.length };
      const call = type === "kernel" ? "cudaLaunchKernel" : "cudaMemcpyAsync";
      records.push({ type: "call", name: call, tid: 1, start: (now += 42 * US), dur_ns: 46 * US, ...shared });
      const start = Math.max((now += 52 * US), free[stream] + 3 * US);
      const dur_ns = us * US + ((records.length * 7919) % 9000);
      free[stream] = start + dur_ns;
      const shape = type === "kernel" && { grid: [32, 16, 4], block: [256, 1, 1], registers: 168, shared_bytes: 98304 };
      records.push({ type, name, stream, start, dur_ns, ...shared, ...shape });
      records.push({ type: "counter", name: "memory", pid: 4711, device: 0, start, value: (memory += us * 4e6) });
    },
    { op },
  );
}

function block() {
  for (const [i, [module, ops]] of Object.entries(MODULES).entries()) {
    const run = () => ops.forEach((op) => launch(...op));
    span("python", `nn.Module: ${module}`, () => span("python", `model.py(${41 + 26 * i}): forward`, run));
  }
}

function forward() {
  for (let index = 0; index < 4; index++) {
    launch("all_gather", "ncclDevKernel_AllGather_RING_LL", 520, 20);
    span("python", `nn.Module: Block_${index}`, block);
    memory -= 2.2e9;
  }
}

span(
  "annotation",
  "train step",
  () => {
    launch("aten::copy_", "Memcpy HtoD", 190, 13, "memcpy");
    span("annotation", "forward", () => span("python", "nn.Module: GPT", forward), { phase: "forward" });
  },
  { step: 120 },
);
for (let start = 100 * US; start < now - 1100 * US; start += 1250 * US) {
  for (const [name, at, us] of [
    ["next batch", 0, 1080],
    ["read", 20, 330],
    ["tokenize", 370, 480],
    ["collate", 870, 190],
  ]) {
    records.push({ type: "span", name, pid: 4711, tid: 2, start: start + at * US, dur_ns: us * US });
  }
}

const server = await startServer();
const browser = await launchBrowser();
try {
  const trace = await server.ingest("made-up-gpt", jsonLines(records));
  const sql = "SELECT id FROM kernels WHERE name LIKE 'flash%' ORDER BY ts LIMIT 1 OFFSET 2";
  const [{ id }] = await server.query(sql);
  const page = await browser.newPage({
    viewport: { width: 1440, height: 600 },
    deviceScaleFactor: 1.5,
    colorScheme: "dark",
  });
  await page.goto(`${server.url}#/timeline?trace=${trace}&start=${1180 * US}&end=${4250 * US}&event=${id}`);
  await settled(page);
  await page.screenshot({ path: join(ROOT, "docs/images/timeline.png") });
} finally {
  await Promise.all([browser.close(), server.stop()]);
}
