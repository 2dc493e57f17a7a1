-- One row for each kernel name. For one row for each launch shape, group `kernels` by its shape columns.
--
-- name: The kernel.
-- count: How often it ran.
-- total_ns: Its total duration.
-- share_pct: That as a share of the trace's kernel time.
-- avg_ns: Its mean duration.
-- min_ns: Its shortest.
-- median_ns: Its median.
-- p99_ns: Its 99th percentile, interpolated.
-- max_ns: Its longest.
-- grid: The grid of its longest launch, as `x,y,z`.
-- block: The block of that launch.
-- registers: The most registers that a thread of it had.
-- shared_bytes: The most shared memory that a block of it had.
-- occupancy_pct: The mean of the profiler's estimates.
-- tensor_cores: Whether its name says that it uses tensor or matrix cores. A Triton or XLA kernel's name never does.
WITH by_name AS (
    SELECT
        run, trace_id, host, rank, name,
        count(*) AS count,
        sum(dur_ns) AS total_ns,
        min(dur_ns) AS min_ns,
        median(dur_ns::DOUBLE) AS median_ns,
        percentile_cont(dur_ns::DOUBLE, 0.99) AS p99_ns,
        max(dur_ns) AS max_ns,
        first_value(grid_x ORDER BY dur_ns DESC, id) AS grid_x,
        first_value(grid_y ORDER BY dur_ns DESC, id) AS grid_y,
        first_value(grid_z ORDER BY dur_ns DESC, id) AS grid_z,
        first_value(block_x ORDER BY dur_ns DESC, id) AS block_x,
        first_value(block_y ORDER BY dur_ns DESC, id) AS block_y,
        first_value(block_z ORDER BY dur_ns DESC, id) AS block_z,
        max(registers) AS registers,
        max(shared_bytes) AS shared_bytes,
        avg(occupancy_pct) AS occupancy_pct
    FROM kernels
    GROUP BY run, trace_id, host, rank, name
)
SELECT
    run, trace_id, host, rank, name, count, total_ns,
    100.0 * total_ns / nullif(sum(total_ns) OVER (PARTITION BY run, trace_id, host, rank), 0) AS share_pct,
    total_ns::DOUBLE / count AS avg_ns,
    min_ns, median_ns, p99_ns, max_ns,
    grid_x || ',' || grid_y || ',' || grid_z AS grid,
    block_x || ',' || block_y || ',' || block_z AS block,
    registers, shared_bytes, occupancy_pct,
    -- `ffma` marks the variants of NVIDIA's `xmma` kernels that do without.
    name NOT LIKE '%ffma%' AND name ~ (
        '16816|[chs]1688|[hs]884|i16832|i8816|[hwg]mma|xmma_(gemm|implicit|sparse|warp|fprop|dgrad|wgrad)|tensorop'
        || '|conv1x1|conv2d_c1_k1|dgrad_1x1_stride_2x2|direct_group|first_layer_wgrad_kernel|nvjet'
        || '|flash_(fwd|bwd)|fmha_cutlass|_MI[0-9]+x[0-9]+|mfma|[xX]dl'
    ) AS tensor_cores
FROM by_name
