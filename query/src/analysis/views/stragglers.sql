-- One row for each device with matched `collectives`. The one that holds the others up has the highest `held_ns`.
--
-- device: The device.
-- collectives: How many of its calls were matched.
-- times_last: In how many of them it was the last to start.
-- held_ns: The total time for which all the others waited for it alone.
-- avg_late_ns: How long after the first member it started, on average.
-- max_late_ns: The most that it was late.
-- wait_ns: The total time for which it waited for others.
-- transfer_ns: The total time of the transfers.
-- clock_offset_ns: How far its trace's clock is ahead, as in `collectives`.
-- clock_error_ns: How uncertain that is.
SELECT
    run, trace_id, host, rank, device,
    count(*) AS collectives,
    count(*) FILTER (WHERE is_last) AS times_last,
    sum(held_ns) AS held_ns,
    avg(late_ns) AS avg_late_ns,
    max(late_ns) AS max_late_ns,
    sum(wait_ns) AS wait_ns,
    sum(transfer_ns) AS transfer_ns,
    max(clock_offset_ns) AS clock_offset_ns,
    max(clock_error_ns) AS clock_error_ns
FROM collectives
WHERE match_id IS NOT NULL
GROUP BY run, trace_id, host, rank, device
