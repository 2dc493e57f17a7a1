//! What a reader hands to the linker: events as the source has them, and hints about their meaning.

mod hints;
mod interner;
mod warnings;

use planedb_schema::{Line, LineSource, Link, LinkKind, Plane, PlaneSource, Shape, Source, TextId};

pub(crate) use hints::{
    Attribution, Autograd, AutogradRole, Hints, Label, Port, Region, Side, StepMark, StepRole, Wait,
};
pub(crate) use interner::Interner;
pub(crate) use warnings::Warnings;

/// The stat of a plane that names its rank in a file that merges several, such as `[TP00]`.
pub(crate) const RANK_TAG_STAT: &str = "rank_tag";

/// One capture, read but not linked.
#[derive(Debug, Default)]
pub(crate) struct Recording {
    pub format: &'static str,
    pub host: Option<String>,
    pub rank: Option<i64>,
    /// Whether times count from the epoch.
    pub has_wall_clock: bool,
    /// Whether the planes that name no process are all of one.
    pub is_one_process: bool,

    pub texts: Interner,
    pub planes: Vec<Plane>,
    /// Sorted by plane.
    pub tracks: Vec<Track>,
    pub shapes: Shapes,
    /// The batches of one line are in the source's order.
    pub batches: Vec<Batch>,
    pub arrows: Vec<Arrow>,
    /// Links between rows, for a recording whose batches are in order already. They count as arrows do.
    pub links: Vec<Link>,
    pub source: Source,
    pub warnings: Warnings,
}

impl Recording {
    /// Interns bytes that should be UTF-8.
    pub(crate) fn intern_lossy(&mut self, text: &[u8]) -> TextId {
        self.texts.intern(&self.warnings.lossy(text))
    }

    pub(crate) fn add_blob(&mut self, bytes: &[u8]) -> u32 {
        self.source.blobs.push(bytes.to_vec());
        self.source.blobs.len() as u32 - 1
    }

    pub(crate) fn add_plane(&mut self, plane: Plane, source: PlaneSource) -> u32 {
        self.planes.push(plane);
        self.source.planes.push(source);
        self.planes.len() as u32 - 1
    }

    /// For each plane, a number that the planes of one process share, if the source says whose the plane is.
    ///
    /// A rank's tag comes before its pid, since ranks on different machines can have the same pid.
    pub(crate) fn processes(&self) -> Vec<Option<i64>> {
        let process = |(plane, source): (&Plane, &PlaneSource)| {
            let tag = source.stats.iter().find(|stat| &self.texts[stat.key] == RANK_TAG_STAT);
            tag.and_then(|stat| stat.value.as_text()).map(|tag| i64::MAX - i64::from(tag.0)).or(plane.pid)
        };
        self.planes.iter().zip(&self.source.planes).map(process).collect()
    }

    pub(crate) fn add_line(&mut self, line: Line, source: LineSource) -> u32 {
        let index = self.tracks.len() as u32;
        self.tracks.push(Track { line, thread: index, within: None });
        self.source.lines.push(source);
        index
    }
}

/// A line, and how it relates to the others.
#[derive(Debug)]
pub(crate) struct Track {
    /// The linker fills in what depends on the events.
    pub line: Line,
    /// Lines with the same value are split off one thread, and nest as one.
    pub thread: u32,
    /// A line whose events cause the events of this one that start during them.
    pub within: Option<u32>,
}

/// Some events of one line, as parallel columns.
#[derive(Debug, Default)]
pub(crate) struct Batch {
    pub line: u32,
    /// What `start` counts from.
    pub origin_ns: i128,
    /// The unit of `start` and `dur`.
    pub unit_ps: i64,
    /// Whether a `start` of 0 stands for one that was never set.
    pub zero_is_unset: bool,
    /// May be [`UNTIMED`](planedb_schema::UNTIMED).
    pub start: Vec<i64>,
    pub dur: Vec<i64>,
    pub shape: Vec<u32>,
    /// The slots of each event in turn.
    pub numbers: Vec<i64>,
}

/// A flow arrow in the source. Each end is a line and a time, which the linker resolves to an event.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Arrow {
    pub kind: LinkKind,
    pub from: Anchor,
    pub to: Anchor,
}

/// The innermost event that is open on a line at some time.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Anchor {
    pub line: u32,
    pub ns: i128,
    /// Whether the anchor means the next event to start, in place of the open one.
    pub next: bool,
}

/// The shapes of a recording, each with its hints.
#[derive(Debug, Default)]
pub(crate) struct Shapes {
    pub shapes: Vec<Shape>,
    pub hints: Vec<Hints>,
}

impl Shapes {
    /// Makes room for this many shapes, and for the variants that the linker usually adds.
    pub(crate) fn reserve(&mut self, count: usize) {
        self.shapes.reserve(2 * count);
        self.hints.reserve(2 * count);
    }

    pub(crate) fn add(&mut self, shape: Shape, hints: Hints) -> u32 {
        self.shapes.push(shape);
        self.hints.push(hints);
        self.shapes.len() as u32 - 1
    }

    /// Adds an altered copy of a shape, for those of its events that turn out to differ.
    pub(crate) fn add_variant(&mut self, of: u32, alter: impl FnOnce(&mut Shape, &mut Hints)) -> u32 {
        let mut shape = self.shapes[of as usize].clone();
        let mut hints = self.hints[of as usize].clone();
        alter(&mut shape, &mut hints);
        self.add(shape, hints)
    }

    /// One value for each shape, for a pass over the events to index.
    pub(crate) fn map<'a, T>(&'a self, value: impl Fn(&'a Shape, &'a Hints) -> T) -> Vec<T> {
        self.shapes.iter().zip(&self.hints).map(|(shape, hints)| value(shape, hints)).collect()
    }
}
