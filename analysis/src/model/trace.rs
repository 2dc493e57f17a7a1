//! A trace's events in memory, for an analysis to sweep and walk. Times are nanoseconds from its start.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use planedb_schema::{
    Context, Events, Kind, KindSet, Line, Link, LinkKind, NO_EVENT, NO_STEP, ShapeHead, Summary, TextId, Texts,
    UNTIMED, floor_ns,
};

use super::spans::step_spans;
use super::vocabulary::{self, Class};
use super::{Device, Stalls, StepSpan};
use crate::efficiency::Calls;
use crate::focus::RangeSteps;
use crate::tables::steps::Step;
use crate::{Input, Reservation, Result};

pub(crate) const DEVICE_WORK: KindSet =
    KindSet::of(&[Kind::Kernel, Kind::Memcpy, Kind::Memset, Kind::Graph, Kind::DeviceOp]);
pub(crate) const HOST_WORK: KindSet =
    KindSet::of(&[Kind::Host, Kind::Op, Kind::Annotation, Kind::Python, Kind::Runtime]);
pub(crate) const ALL_KINDS: KindSet = KindSet::of(&Kind::ALL);

/// An event's columns, and about as much again for what an analysis builds.
const BYTES_FOR_AN_EVENT: usize = 96;

pub(crate) struct Trace {
    pub input: Arc<dyn Input>,
    pub lines: Arc<[Line]>,
    pub texts: Texts,
    pub contexts: Arc<[Context]>,
    heads: Arc<[ShapeHead]>,
    classes: Vec<Option<Class>>,
    links: Arc<[Link]>,
    /// The lines whose events are in `events`.
    loaded: KindSet,
    events: Arc<Events>,
    /// Under a focus on a range, these replace the linker's steps.
    pub range_steps: Option<RangeSteps>,
    /// The row of each id, or [`NO_EVENT`] if it is not loaded.
    rows: OnceLock<Vec<u32>>,
    /// This field and the next ones cache what several analyses share. Each is computed on first use.
    spans: OnceLock<Vec<StepSpan>>,
    devices: OnceLock<Vec<Device>>,
    stalls: OnceLock<Stalls>,
    calls: OnceLock<Calls>,
    pub steps: OnceLock<Vec<Step<'static>>>,
    memory: Mutex<Vec<Reservation>>,
}

impl Trace {
    pub(crate) fn load(input: &Arc<dyn Input>, kinds: KindSet) -> Result<Self> {
        input.check()?;
        // A focus is resolved from the host's events, so it needs every line.
        let kinds = if input.focus().is_some() { ALL_KINDS } else { kinds };
        let lines = input.lines()?;
        let chosen: Vec<_> = lines.iter().filter(|line| line.kinds.intersects(kinds)).collect();
        let memory = input.reserve(chosen.iter().map(|line| line.rows.len() * BYTES_FOR_AN_EVENT).sum())?;
        let heads = input.heads()?;
        let texts = input.texts(false)?;
        // Many shapes share a name.
        let mut classes = foldhash::HashMap::default();
        let class = |head: &ShapeHead| {
            let classify = || vocabulary::class(head.kind, &texts[head.name], input.comm_kernels());
            DEVICE_WORK.contains(head.kind).then(|| *classes.entry((head.kind, head.name)).or_insert_with(classify))?
        };
        let mut trace = Self {
            input: Arc::clone(input),
            events: input.events(&chosen)?,
            lines: Arc::clone(&lines),
            contexts: input.contexts()?,
            classes: heads.iter().map(class).collect(),
            links: input.links()?,
            loaded: kinds,
            range_steps: None,
            rows: OnceLock::new(),
            spans: OnceLock::new(),
            devices: OnceLock::new(),
            stalls: OnceLock::new(),
            calls: OnceLock::new(),
            steps: OnceLock::new(),
            memory: vec![memory].into(),
            heads,
            texts,
        };
        trace.range_steps =
            input.focus().and_then(|focus| Some(RangeSteps::find(&trace, focus, focus.range.as_ref()?)));
        input.check().map(|()| trace)
    }

    /// Reserves more memory, for as long as the trace is loaded.
    pub(crate) fn hold(&self, bytes: usize) -> Result<()> {
        self.input.reserve(bytes).map(|more| self.memory.lock().unwrap_or_else(PoisonError::into_inner).push(more))
    }

    pub(crate) fn summary(&self) -> &Summary {
        self.input.summary()
    }

    /// When each step begins and ends, in order of time.
    pub(crate) fn step_spans(&self) -> &[StepSpan] {
        self.spans.get_or_init(|| step_spans(self))
    }

    /// The devices that did any timed work, by number.
    pub(crate) fn devices(&self) -> &[Device] {
        self.devices.get_or_init(|| Device::all(self))
    }

    /// The device that computes most, which stands for the others. A device that only copies would mislead.
    pub(crate) fn main_device(&self) -> Option<&Device> {
        self.devices().iter().max_by_key(|it| (it.compute.length(), it.busy.length(), std::cmp::Reverse(it.number)))
    }

    pub(crate) fn stalls(&self) -> &Stalls {
        self.stalls.get_or_init(|| Stalls::find(self))
    }

    pub(crate) fn calls(&self) -> Result<&Calls> {
        self.calls.get().map_or_else(|| Calls::find(self).map(|found| self.calls.get_or_init(|| found)), Ok)
    }

    /// Computes on several threads what most analyses build on. Otherwise those that run at once would wait for it in turn.
    pub(crate) fn prepare(&self) -> Result<()> {
        let on_host = || rayon::join(|| self.step_spans(), || self.stalls());
        rayon::join(|| self.calls().map(drop), || rayon::join(on_host, || self.devices())).0
    }

    /// Whether any shape is of this class.
    pub(crate) fn has_class(&self, class: Class) -> bool {
        self.classes.contains(&Some(class))
    }

    /// The events that the linker took for the steps themselves.
    #[inline]
    pub(crate) fn is_step(&self, event: Event<'_>) -> bool {
        self.heads[event.shape()].is_step
    }

    /// The events of some kinds, timed or not, line by line.
    pub(crate) fn all(&self, kinds: KindSet) -> impl Iterator<Item = Event<'_>> {
        let rows = self.lines_with(kinds).flat_map(|line| line.rows.clone());
        rows.map(|row| self.at(row)).filter(move |event| kinds.contains(event.kind()))
    }

    /// A time as epoch nanoseconds.
    pub(crate) fn epoch(&self, time: i64) -> i64 {
        self.summary().start_ns + time
    }

    pub(crate) fn device_of(&self, line: &Line) -> Option<i64> {
        self.input.planes()[line.plane as usize].device
    }

    /// The lines that have any of these kinds, which were loaded.
    pub(crate) fn lines_with(&self, kinds: KindSet) -> impl Iterator<Item = &Line> {
        self.lines.iter().filter(move |line| line.kinds.intersects(kinds))
    }

    /// The rows of the timed events of some kinds on these lines, sorted by a key and then in the lines' order.
    pub(crate) fn sorted<'a, K: Ord>(
        &self,
        lines: impl Iterator<Item = &'a Line> + Clone,
        kinds: KindSet,
        key: impl Fn(Event<'_>) -> K,
    ) -> Vec<u32> {
        let lines = lines.filter(|line| line.kinds.intersects(kinds));
        let mut rows = Vec::with_capacity(lines.clone().map(|line| line.rows.len()).sum());
        lines.for_each(|line| rows.extend(self.on(line, kinds).map(|event| event.row)));
        // Each line's events are nearly in order already, which the stable sort makes use of.
        rows.sort_by_key(|&row| key(self.at(row)));
        rows
    }

    pub(crate) fn lines_of_device(&self, device: i64) -> impl Iterator<Item = &Line> + Clone {
        self.lines.iter().filter(move |line| self.device_of(line) == Some(device))
    }

    /// A line's timed events of some kinds, by start.
    pub(crate) fn on(&self, line: &Line, kinds: KindSet) -> impl DoubleEndedIterator<Item = Event<'_>> {
        line.rows.clone().map(|row| self.at(row)).filter(move |event| kinds.contains(event.kind()) && event.is_timed())
    }

    /// The timed events of some kinds, line by line.
    pub(crate) fn timed(&self, kinds: KindSet) -> impl Iterator<Item = Event<'_>> {
        self.lines_with(kinds).flat_map(move |line| self.on(line, kinds))
    }

    /// Every loaded event, parents first.
    pub(crate) fn depth_first(&self) -> impl Iterator<Item = Event<'_>> {
        self.rows().iter().filter(|&&row| row != NO_EVENT).map(|&row| self.at(row))
    }

    #[inline]
    fn rows(&self) -> &[u32] {
        self.rows.get_or_init(|| {
            let mut rows = vec![NO_EVENT; self.summary().events as usize];
            for row in self.lines_with(self.loaded).flat_map(|line| line.rows.clone()) {
                rows[self.events.id[row as usize] as usize] = row;
            }
            rows
        })
    }

    #[inline]
    pub(crate) fn at(&self, row: u32) -> Event<'_> {
        Event { trace: self, row }
    }

    #[inline]
    pub(crate) fn by_id(&self, id: u32) -> Option<Event<'_>> {
        self.rows().get(id as usize).filter(|&&row| row != NO_EVENT).map(|&row| self.at(row))
    }

    /// One value for each shape, from its kind and name, for [`Event::shape`] to index.
    pub(crate) fn by_shape<'a, T>(&'a self, mut value: impl FnMut(Kind, &'a str) -> T) -> Vec<T> {
        self.heads.iter().map(|head| value(head.kind, &self.texts[head.name])).collect()
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Event<'a> {
    trace: &'a Trace,
    pub row: u32,
}

impl<'a> Event<'a> {
    #[inline]
    fn get<T: Copy>(self, column: impl Fn(&Events) -> &Vec<T>) -> T {
        column(&self.trace.events)[self.row as usize]
    }

    #[inline]
    pub(crate) fn id(self) -> u32 {
        self.get(|events| &events.id)
    }

    #[inline]
    pub(crate) fn last_id(self) -> u32 {
        self.id() + self.get(|events| &events.descendants)
    }

    #[inline]
    pub(crate) fn shape(self) -> usize {
        self.get(|events| &events.shape) as usize
    }

    #[inline]
    pub(crate) fn kind(self) -> Kind {
        self.trace.heads[self.shape()].kind
    }

    #[inline]
    pub(crate) fn class(self) -> Option<Class> {
        self.trace.classes[self.shape()]
    }

    pub(crate) fn name(self) -> &'a str {
        &self.trace.texts[self.trace.heads[self.shape()].name]
    }

    pub(crate) fn name_id(self) -> TextId {
        self.trace.heads[self.shape()].name
    }

    /// The event's name, or for a TPU op its short name, since a TPU op is named by its whole HLO text.
    pub(crate) fn short_name(self) -> &'a str {
        self.op().filter(|_| self.kind() == Kind::DeviceOp).unwrap_or_else(|| self.name())
    }

    #[inline]
    pub(crate) fn is_timed(self) -> bool {
        self.get(|events| &events.start_ps) != UNTIMED
    }

    #[inline]
    pub(crate) fn start(self) -> i64 {
        floor_ns(self.get(|events| &events.start_ps))
    }

    #[inline]
    pub(crate) fn end(self) -> i64 {
        floor_ns(self.get(|events| &events.start_ps) + self.get(|events| &events.dur_ps))
    }

    #[inline]
    pub(crate) fn span(self) -> (i64, i64) {
        (self.start(), self.end())
    }

    #[inline]
    pub(crate) fn dur(self) -> i64 {
        self.trace.events.dur_ns(self.row as usize)
    }

    #[inline]
    pub(crate) fn self_ns(self) -> i64 {
        self.get(|events| &events.self_ns)
    }

    #[inline]
    pub(crate) fn step(self) -> Option<i64> {
        match &self.trace.range_steps {
            Some(ranges) => Some(ranges.steps[self.row as usize]).filter(|&step| step != NO_STEP),
            None => self.recorded_step(),
        }
    }

    /// The step that the linker gave it, whatever the focus.
    #[inline]
    pub(crate) fn recorded_step(self) -> Option<i64> {
        self.trace.events.step_of(self.row as usize)
    }

    #[inline]
    pub(crate) fn context_id(self) -> usize {
        self.get(|events| &events.context) as usize
    }

    #[inline]
    pub(crate) fn context(self) -> &'a Context {
        &self.trace.contexts[self.context_id()]
    }

    fn text(self, id: Option<TextId>) -> Option<&'a str> {
        id.map(|id| &self.trace.texts[id])
    }

    pub(crate) fn op(self) -> Option<&'a str> {
        self.text(self.context().op)
    }

    pub(crate) fn module(self) -> Option<&'a str> {
        self.text(self.context().module)
    }

    pub(crate) fn scope(self) -> Option<&'a str> {
        self.text(self.context().scope)
    }

    pub(crate) fn caller(self) -> Option<&'a str> {
        self.text(self.context().caller)
    }

    pub(crate) fn shapes(self) -> Option<&'a str> {
        self.text(self.context().shapes)
    }

    pub(crate) fn line_id(self) -> usize {
        self.trace.lines.partition_point(|line| line.rows.end <= self.row)
    }

    pub(crate) fn line(self) -> &'a Line {
        &self.trace.lines[self.line_id()]
    }

    pub(crate) fn device(self) -> Option<i64> {
        self.trace.device_of(self.line())
    }

    #[inline]
    pub(crate) fn parent(self) -> Option<Self> {
        self.trace.by_id(self.get(|events| &events.parent_id))
    }

    #[inline]
    pub(crate) fn is_root(self) -> bool {
        self.get(|events| &events.parent_id) == NO_EVENT
    }

    /// Whether this is device work whose call is in the trace.
    #[inline]
    pub(crate) fn has_launch(self) -> bool {
        self.trace.heads[self.shape()].launched && !self.is_root()
    }

    /// The call that launched this device work, if it is timed.
    #[inline]
    pub(crate) fn launch(self) -> Option<Self> {
        self.parent().filter(|call| self.trace.heads[self.shape()].launched && call.is_timed())
    }

    pub(crate) fn children(self) -> impl Iterator<Item = Self> {
        let after = move |id: u32| (id < self.last_id()).then(|| self.trace.by_id(id + 1)).flatten();
        std::iter::successors(after(self.id()), move |child| after(child.last_id()))
    }

    /// The timed events that links of one kind come from.
    pub(crate) fn causes(self, kind: LinkKind) -> impl Iterator<Item = Self> {
        let id = self.id();
        let links = &self.trace.links;
        let incoming = links[links.partition_point(|link| link.to < id)..].iter().take_while(move |it| it.to == id);
        let causes = incoming.filter(move |link| link.kind == kind).filter_map(move |it| self.trace.by_id(it.from));
        causes.filter(|cause| cause.is_timed())
    }
}
