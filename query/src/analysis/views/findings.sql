-- One row for each thing that `planedb report` would point out. Order by `priority`, then by `cost_ns` descending.
--
-- | `priority` | `code` | When |
-- |---|---|---|
-- | 1, a named fault | `input_stall`, `recompilation`, `blocking_copy` | Such `stalls` take 25%, 5% and 5% of the trace, or make a step slow |
-- | 1 | `late_rank` | Others wait for one device for 5% of the trace, and twice as long as it waits for them |
-- | 1 | `clock_skew` | A clock is off by over 100 µs, and by five times the error of that estimate |
-- | 2, an outlier | `slow_step` | A step is slow, and no stall explains it |
-- | 3, a steady cost | `idle_device`, `exposed_comm`, `exposed_memory` | That takes 20%, 10% and 10% of the devices' spans |
-- | 4, what the trace cannot tell | `no_device_work`, `no_launches`, `no_modules`, `no_steps`, or a warning's code | Events or attribution are missing |
--
-- priority: From 1 to 4.
-- code: A stable name for the kind of finding.
-- cost_ns: The time that it accounts for, if it has one.
-- cost_pct: That as a share of the trace's length.
-- message: What was found, with its numbers, and what to try.
-- sql: A query that shows the evidence.
WITH lengths AS (
    SELECT run, trace_id, host, rank, nullif(ended_at::BIGINT - started_at::BIGINT, 0) AS trace_ns FROM traces
),
slow_steps AS (
    SELECT
        run, trace_id, cause,
        count(*) AS count,
        sum(excess_ns) AS excess_ns,
        first_value(step ORDER BY excess_ns DESC, step) AS worst_step,
        max(excess_ns) AS worst_ns
    FROM steps
    WHERE is_slow
    GROUP BY run, trace_id, cause
),
stalled AS (
    SELECT
        run, trace_id, cause,
        count(*) AS count,
        sum(stall_ns) AS stall_ns,
        first_value(name ORDER BY stall_ns DESC, id) AS name
    FROM stalls
    GROUP BY run, trace_id, cause
),
-- Both are read once, as rows of one kind.
causes AS (
    SELECT
        run, trace_id, cause,
        max(stalls) AS stalls, max(stall_ns) AS stall_ns, max(name) AS name,
        max(slow) AS slow, max(excess_ns) AS excess_ns, max(worst_step) AS worst_step, max(worst_ns) AS worst_ns
    FROM (
        SELECT run, trace_id, cause, count AS stalls, stall_ns, name,
            NULL::BIGINT AS slow, NULL::BIGINT AS excess_ns, NULL::BIGINT AS worst_step, NULL::BIGINT AS worst_ns
        FROM stalled
        UNION ALL
        SELECT run, trace_id, cause, NULL, NULL, NULL, count, excess_ns, worst_step, worst_ns FROM slow_steps
    )
    GROUP BY run, trace_id, cause
),
devices AS (
    SELECT
        run, trace_id, count(*) AS count, sum(span_ns) AS span_ns,
        sum(idle_ns) AS idle_ns, sum(exposed_comm_ns) AS comm_ns, sum(exposed_memory_ns) AS memory_ns
    FROM gpu_breakdown
    GROUP BY run, trace_id
),
work AS (
    SELECT
        run, trace_id,
        count(*) AS count,
        count(*) FILTER (WHERE kind <> 'device_op') AS on_gpu,
        count(launch_id) AS launched,
        count(module) AS in_modules,
        count(step) AS in_steps
    FROM events
    WHERE kind IN ('kernel', 'memcpy', 'memset', 'graph', 'device_op')
    GROUP BY run, trace_id
),
-- A finding has a `min_pct` if it counts only from that share of the trace.
candidates AS (
    SELECT
        run, trace_id,
        CASE WHEN stalls IS NULL THEN 2 ELSE 1 END AS priority,
        CASE cause
            WHEN 'input' THEN 'input_stall' WHEN 'compile' THEN 'recompilation' WHEN 'blocking_copy' THEN cause
            ELSE 'slow_step'
        END AS code,
        coalesce(stall_ns, excess_ns) AS cost_ns,
        CASE WHEN slow IS NOT NULL THEN NULL WHEN cause = 'input' THEN 25 ELSE 5 END AS min_pct,
        concat(
            CASE cause
                WHEN 'input' THEN 'Input stall: ' || format_ns(stall_ns) || ' went to waiting for data in ' || name || '. '
                WHEN 'compile' THEN 'Compilation or recompilation: ' || format_ns(stall_ns) || ' went to ' || name || '. '
                WHEN 'blocking_copy' THEN 'Blocking copy: the host waited on ' || name || ' for ' || format_ns(stall_ns)
                    || ' with no kernel running, in ' || stalls || CASE stalls WHEN 1 THEN ' call. ' ELSE ' calls. ' END
                ELSE 'Slow step, with more time in ' || replace(cause, 'comm', 'communication') || '. '
            END,
            'Step ' || worst_step || ' took ' || format_ns(worst_ns) || ' longer than usual'
                || CASE slow WHEN 1 THEN '. ' ELSE ', and is the worst of ' || slow || '. ' END,
            CASE cause
                WHEN 'input' THEN 'Prefetch, or give the loader more workers.'
                WHEN 'compile' THEN 'Look for shapes that change, or record after the warm-up.'
                WHEN 'blocking_copy' THEN 'Pin the memory and copy asynchronously, or read results less often.'
                ELSE 'Its critical path shows what held it.'
            END
        ) AS message,
        CASE WHEN stalls IS NULL
            THEN 'SELECT class, name, sum(dur_ns) AS total_ns FROM critical_path(''' || trace_id || ''', ' || worst_step
                || ') GROUP BY 1, 2 ORDER BY 3 DESC LIMIT 10'
            ELSE 'SELECT step, name, op, stall_ns FROM stalls WHERE trace_id = ''' || trace_id || ''' AND cause = '''
                || cause || ''' ORDER BY 4 DESC LIMIT 10'
        END AS sql
    FROM causes

    UNION ALL
    SELECT
        run, trace_id, 1, code,
        CASE code WHEN 'late_rank' THEN held_ns END,
        CASE code WHEN 'late_rank' THEN 5 END,
        CASE code
            WHEN 'late_rank' THEN 'Straggler: ' || coalesce('rank ' || rank, host, 'this trace') || coalesce(', device ' || device || ',', '')
                || ' arrives late. It was last in ' || times_last || ' of ' || collectives || ' collectives, and held the others up for '
                || format_ns(held_ns) || '. Compare its steps with theirs.'
            ELSE 'Clock skew: the clock of ' || coalesce('rank ' || rank, host, 'this trace') || ' is ' || format_ns(abs(clock_offset_ns))
                || CASE WHEN clock_offset_ns > 0 THEN ' ahead' ELSE ' behind' END
                || '. Durations are right, but subtract this offset to compare times between ranks.'
        END,
        'SELECT rank, device, times_last, held_ns, wait_ns, clock_offset_ns FROM stragglers WHERE run = '''
            || replace(run, '''', '''''') || ''' ORDER BY 4 DESC'
    FROM (SELECT *, row_number() OVER (PARTITION BY run, trace_id ORDER BY device) AS nth FROM stragglers)
    CROSS JOIN (VALUES ('late_rank'), ('clock_skew')) AS codes (code)
    WHERE CASE code
        WHEN 'late_rank' THEN held_ns > 2 * wait_ns
        ELSE nth = 1 AND abs(clock_offset_ns) > greatest(100000, 5 * clock_error_ns)
    END

    UNION ALL
    SELECT
        run, trace_id, 3, code, ns / count, NULL,
        CASE count WHEN 1 THEN 'The device spends ' ELSE 'The devices spend ' END || round(100.0 * ns / span_ns)::BIGINT
            || '% of the time ' || advice,
        query || trace_id || grouping
    FROM (
        SELECT *, CASE code WHEN 'idle_device' THEN idle_ns WHEN 'exposed_comm' THEN comm_ns ELSE memory_ns END AS ns
        FROM devices
        CROSS JOIN (VALUES
            ('idle_device', 20, 'idle. The gaps show what the host was doing.',
                'SELECT reason, host_name, sum(dur_ns) AS total_ns FROM idle_gaps WHERE trace_id = ''',
                ''' GROUP BY 1, 2 ORDER BY 3 DESC LIMIT 10'),
            ('exposed_comm', 10, 'communicating with nothing to compute. Overlap the two, or send less.',
                'SELECT collective, count(*), sum(dur_ns) AS total_ns, avg(bus_gbps) FROM collectives WHERE trace_id = ''',
                ''' GROUP BY 1 ORDER BY 3 DESC'),
            ('exposed_memory', 10, 'only moving memory. Move it on another stream, or keep it on the device.',
                'SELECT op, count(*), sum(dur_ns) AS total_ns FROM events WHERE trace_id = ''',
                ''' AND work_class(kind, name) = ''memory'' GROUP BY 1 ORDER BY 3 DESC LIMIT 10')
        ) AS kinds (code, min_pct, advice, query, grouping)
    )
    WHERE 100.0 * ns > min_pct * span_ns::DOUBLE

    UNION ALL
    SELECT
        lengths.run, lengths.trace_id, 4, code, NULL, NULL, message,
        'SELECT kind, count(*), count(launch_id), count(module), count(step) FROM events WHERE trace_id = '''
            || lengths.trace_id || ''' GROUP BY 1'
    FROM lengths
    LEFT JOIN work ON work.run = lengths.run AND work.trace_id = lengths.trace_id
    CROSS JOIN (VALUES
        ('no_device_work', 'The trace has no device work, so it shows only the host.'),
        ('no_launches', 'The trace has no launches, so it cannot tell which code caused a kernel or why a device was idle.'),
        ('no_modules', 'No device work has a module. In PyTorch, record with with_stack=True.'),
        ('no_steps', 'No device work has a step. Call profiler.step() in PyTorch, or use StepTraceAnnotation in JAX.')
    ) AS limits (code, message)
    WHERE CASE code
        WHEN 'no_device_work' THEN count IS NULL
        WHEN 'no_launches' THEN on_gpu > 0 AND launched = 0
        WHEN 'no_modules' THEN in_modules = 0
        ELSE in_steps = 0
    END

    UNION ALL
    SELECT
        run, trace_id, 4, code, NULL, NULL, message || ' (' || code || ': ' || count || ')',
        'SELECT code, count, message FROM warnings WHERE trace_id = ''' || trace_id || ''''
    FROM warnings
    WHERE code IN ('dropped_events', 'profiler_error', 'truncated', 'maybe_cut', 'viewer_copy', 'missing_parts',
        'launch_without_work', 'work_without_launch', 'ambiguous_launch', 'command_buffer', 'kernel_overrun')
)
SELECT lengths.run, lengths.trace_id, host, rank, priority, code, cost_ns, 100.0 * cost_ns / trace_ns AS cost_pct, message, sql
FROM lengths
JOIN candidates ON candidates.run = lengths.run AND candidates.trace_id = lengths.trace_id
WHERE min_pct IS NULL OR 100.0 * cost_ns / trace_ns >= min_pct
