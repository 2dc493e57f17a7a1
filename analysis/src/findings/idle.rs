//! Findings on the time in which a device does nothing, and no stall explains it.

use planedb_schema::Kind;

use super::ledger::{Claim, Cost, Ledger, chief_culprit, part_of, ranked, total};
use super::{Priority, serving};
use crate::model::{Device, Event, Gap, IdleCause, Union};
use crate::tables::steps::Step;
use crate::text::{brief, counted};
use crate::{Result, format_ns};

/// Where the host's gaps are shorter than this on average, it is launching too slowly and not busy with something else.
const SHORT_GAP_NS: i64 = 1_000_000;

const UNEXPLAINED: &str = "In those gaps the next work was queued already, or its launch is missing. The device may be \
    busy with work that the trace lacks, such as another process's or work launched before the recording began.";

/// The time that the device spends idle in one part of each step, with what the host was doing.
fn idle_in_steps<'a>(
    ledger: &Ledger<'a>,
    min_pct: i64,
    parts: impl Fn(&Step<'_>) -> Vec<(i64, i64)>,
) -> Option<Vec<Claim<'a>>> {
    let spans = ledger.steps().flat_map(|step| {
        let delayed = ledger.event_of(step);
        parts(step).into_iter().map(move |span| Claim { span, delayed, ..Claim::default() })
    });
    let mut claims = ledger.free(spans, ledger.busy());
    ledger.wall_time().has_at_least(min_pct, total(&claims)).then(|| {
        for claim in &mut claims {
            claim.culprit = claim.delayed.and_then(|step| {
                // The step's own event and the loop around it do not show where the time went.
                let is_around = |event: &Event<'_>| (event.id()..=event.last_id()).contains(&step.id());
                ledger.idleness().doing(step, claim.span).filter(|event| !is_around(event))
            });
        }
        claims
    })
}

/// A sentence that says what the host was doing for most of the claims' time.
fn host_activity(claims: &[Claim<'_>]) -> String {
    match chief_culprit(claims).filter(|&(_, ns)| ns > total(claims) / 4) {
        Some((event, ns)) => format!("{} passed with the host in {}.", part_of(ns, claims), place_of(event)),
        None => {
            "The trace does not show what the host did for most of that time, so put named ranges around that code."
                .to_owned()
        }
    }
}

fn place_of(event: Event<'_>) -> String {
    let caller = event.caller().filter(|_| event.kind() != Kind::Python || event.name().starts_with('<'));
    brief(event.name()) + &caller.map(|caller| format!(", called from {caller}")).unwrap_or_default()
}

pub(super) fn between_steps<'a>(ledger: &Ledger<'a>) -> Result<Option<Cost<'a>>> {
    let gap = |step: &Step<'_>| {
        let (since, _) = step.window(ledger.trace);
        vec![(since, since + if may_await_requests(step) { 0 } else { step.gap_ns })]
    };
    Ok(idle_in_steps(ledger, 10, gap).map(|claims| {
        let advice = if ledger.steps().any(Step::is_serving) {
            serving::on_scheduling(serving::server_of(ledger.trace))
        } else {
            "If that is loading data, logging or saving a checkpoint, do it on another thread or less often."
        };
        let message = format!(
            "Time between steps: {} passes after one step ends and before the next begins. {} {advice}",
            ledger.wall_time().share(total(&claims)),
            host_activity(&claims)
        );
        Cost::new("between_steps", Priority::Fault, message, claims)
    }))
}

fn may_await_requests(step: &Step<'_>) -> bool {
    step.own_gap_ns() < step.gap_ns || step.requests == Some(0)
}

pub(super) fn before_prefill<'a>(ledger: &Ledger<'a>) -> Result<Option<Cost<'a>>> {
    let wait = |step: &Step<'_>| {
        let (since, end) = step.window(ledger.trace);
        let until = if step.requests == Some(0) { end } else { since + step.gap_ns };
        Vec::from_iter(may_await_requests(step).then_some((since, until)))
    };
    Ok(idle_in_steps(ledger, 10, wait).map(|claims| {
        let message = format!(
            "The device is idle before prefill steps for {}. The server may have been waiting for requests then, so \
             record it under more load to see what it can do.",
            ledger.wall_time().share(total(&claims))
        );
        Cost::new("before_prefill", Priority::Note, message, claims)
    }))
}

/// A device's span leaves out the time before its first work and after its last, which can be most of a step.
pub(super) fn idle_ends<'a>(ledger: &Ledger<'a>) -> Result<Option<Cost<'a>>> {
    let Some(device) = ledger.device else { return Ok(None) };
    let span = Union::of([device.span]);
    let outside = |step: &Step<'_>| span.holes_in(step.window(ledger.trace)).collect();
    Ok(idle_in_steps(ledger, 50, outside).map(|claims| {
        let message = format!(
            "{} is idle before its first work or after its last, for {}. {}",
            ledger.device_name(device),
            ledger.wall_time().share(total(&claims)),
            host_activity(&claims)
        );
        Cost::new("idle_ends", Priority::SteadyCost, message, claims)
    }))
}

/// Those of the device's gaps that nothing has claimed, if it is idle for a fifth of its span.
fn free_gaps<'a: 'b, 'b, G: Iterator<Item = &'b Gap<'a>>>(
    ledger: &Ledger<'a>,
    gaps: impl FnOnce() -> G,
) -> Option<(&'a Device, Vec<Claim<'a>>)> {
    let device = ledger.device.filter(|device| ledger.span_of(device).has_at_least(20, idle_ns(ledger, device)))?;
    let claim = |gap: &Gap<'a>| Claim {
        span: gap.span,
        culprit: gap.host,
        delayed: Some(gap.next),
        cause: Some(gap.cause.as_str()),
    };
    Some((device, ledger.free_in_order(gaps().map(claim), &Union::default())))
}

fn idle_ns(ledger: &Ledger<'_>, device: &Device) -> i64 {
    ledger.time_of(&Union::of([device.span])) - ledger.time_of(&device.busy)
}

/// Reports gaps in which work was queued and did not start. The device was probably busy with work that the trace
/// lacks, so the finding is only a note.
pub(super) fn unexplained_gaps<'a>(ledger: &Ledger<'a>) -> Result<Option<Cost<'a>>> {
    let gaps = || ledger.gaps().iter().filter(|gap| gap.cause == IdleCause::Unknown);
    Ok(free_gaps(ledger, gaps).and_then(|(device, claims)| {
        let span = ledger.span_of(device);
        let after_calls = ranked(&claims, |claim| Some(claim.culprit?.name()));
        let call = after_calls.first().filter(|(_, ns, _)| *ns > total(&claims) / 10).map(|&(call, ns, _)| {
            let doubt = if call.contains("GraphLaunch") { ", so kernels of graphs may be missing" } else { "" };
            format!(" {} is a wait for the work of {}{doubt}.", part_of(ns, &claims), brief(call))
        });
        let device = ledger.device_name(device);
        let share = span.share(total(&claims));
        let message = format!("{device} shows no work for {share}. {UNEXPLAINED}{}", call.unwrap_or_default());
        span.has_at_least(20, total(&claims)).then(|| Cost::new("unexplained_gaps", Priority::Note, message, claims))
    }))
}

pub(super) fn idle_device<'a>(ledger: &Ledger<'a>) -> Result<Option<Cost<'a>>> {
    let Some((device, claims)) = free_gaps(ledger, || ledger.gaps().iter()) else { return Ok(None) };
    let span = ledger.span_of(device);
    let is_all = total(&claims) >= idle_ns(ledger, device) / 100 * 99;
    let causes = ranked(&claims, |claim| claim.cause);
    let Some(&(chief, ..)) = causes.first().filter(|_| span.has_at_least(20, total(&claims))) else { return Ok(None) };
    let message = format!(
        "{} is idle for {}{}. By cause: {}. {}",
        ledger.device_name(device),
        span.share(total(&claims)),
        if is_all { "" } else { ", apart from the time of other findings" },
        Vec::from_iter(causes.iter().map(|(cause, ns, _)| format!("{cause} {}", format_ns(*ns as f64)))).join(", "),
        explain(ledger, chief, &claims)
    );
    Ok(Some(Cost::new("idle_device", Priority::SteadyCost, message, claims)))
}

/// What the gaps of one cause mean, and what to try.
fn explain(ledger: &Ledger<'_>, cause: &str, all: &[Claim<'_>]) -> String {
    let framework = ledger.framework;
    let gaps = all.iter().filter(|gap| gap.cause == Some(cause));
    let culprit = || chief_culprit(gaps.clone()).map(|(event, _)| event);
    let is = |other: IdleCause| cause == other.as_str();
    if is(IdleCause::Input) {
        return framework.on_input(culprit().map_or("", Event::name)).to_owned();
    } else if is(IdleCause::Compile) {
        return framework.on_compilation(ledger.is_startup).to_owned();
    } else if is(IdleCause::Sync) {
        let place = culprit().map(|call| format!(", most of all in {}", place_of(call))).unwrap_or_default();
        return format!(
            "The host waits for the device and so cannot queue work ahead{place}. {}",
            framework.on_reads()
        );
    } else if is(IdleCause::Unknown) {
        return UNEXPLAINED.to_owned();
    }
    let short = gaps.clone().map(Claim::ns).filter(|&ns| ns < SHORT_GAP_NS);
    let long: Vec<_> = gaps.copied().filter(|gap| gap.ns() >= SHORT_GAP_NS).collect();
    let is_mostly_long = short.clone().sum::<i64>() < total(&long);
    if is_mostly_long && is(IdleCause::Launch) {
        return format!(
            "The launch itself takes over 1 ms in {}. That happens when a kernel is first used and its code is loaded, \
             so record after a warm-up.",
            counted(long.len(), "call")
        );
    } else if is_mostly_long {
        let gaps = counted(long.len(), "gap");
        return format!(
            "The host is late by over 1 ms in {gaps}, {} in all. {}",
            format_ns(total(&long) as f64),
            host_activity(&long)
        );
    }
    let has_frames = ledger.trace.lines.iter().any(|line| line.kinds.contains(Kind::Python));
    format!(
        "The host launches more slowly than the device works, leaving {} of under 1 ms. {}{}",
        counted(short.count(), "gap"),
        framework.on_slow_launching(),
        if has_frames { " Recording Python frames slows the host, so confirm this without them." } else { "" }
    )
}
