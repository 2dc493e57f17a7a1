//! Works out what a group of equal events means: its shape and its hints.

mod exported;
mod gpu;
mod host;

use planedb_schema::hlo::split_module_title;
use planedb_schema::serving::Belongs;
use planedb_schema::{Field, Kind, NumberType, Shape, TextId, Value};

use super::events::{RawEvent, RawStat};
use super::hlo::Modules;
use super::metadata::{Metadata, warn_of_unknown_id};
use super::ports::ports;
use super::roles::LineRole;
use crate::formats::markers::named_step;
use crate::formats::stats::Stats;
use crate::formats::{wire, xla};
use crate::recording::{Hints, Label, Recording, StepMark, StepRole};

/// Events that are steps although they have no `_r` stat.
const STEP_NAMES: [&str; 4] = ["TraceContext", "BatchingSessionRun", "ProcessBatch", "OrbaxServing::ProcessBatch"];

pub(super) struct Describer {
    modules: Modules,
}

/// A group of events while it is being described.
struct Draft<'a> {
    name: &'a str,
    stats: &'a Stats,
    shape: Shape,
    hints: Hints,
    recording: &'a mut Recording,
    modules: &'a mut Modules,
}

impl Describer {
    pub(super) fn new(recording: &Recording) -> Self {
        Self { modules: Modules::find(recording) }
    }

    /// Adds the shape of the encoded event `example`.
    pub(super) fn describe(
        &mut self,
        example: &[u8],
        plane: &Metadata,
        role: LineRole,
        recording: &mut Recording,
    ) -> wire::Result<()> {
        let shape = read_shape(example, plane, recording)?;
        self.interpret(shape, plane.index, role, recording);
        Ok(())
    }

    /// Adds a shape that has only its name and stats so far, and gives its index.
    pub(super) fn interpret(&mut self, shape: Shape, plane: u32, role: LineRole, recording: &mut Recording) -> u32 {
        let name = recording.texts.shared(shape.name);
        let stats = Stats::new(recording.source.stats_of(&shape), &recording.texts);
        let is_device_step = role == LineRole::TpuSteps || role == LineRole::Derived && stats.has("step_name");
        let hints = Hints {
            asynchronous: stats.constant("_a").is_some_and(|flag| flag != 0),
            step: step_mark(&name, &stats, role),
            step_role: if is_device_step { StepRole::DeviceSpan } else { StepRole::Plain },
            ports: ports(&name, &stats, &recording.planes[plane as usize], role),
            ..Hints::default()
        };
        let mut draft = Draft { name: &name, stats: &stats, shape, hints, recording, modules: &mut self.modules };
        draft.set(Field::CorrelationId, stats.number("correlation_id"));
        draft.attribute_to_xla();
        draft.shape.kind = match role {
            LineRole::UserThread | LineRole::PoolThread | LineRole::Nvtx => host::describe(&mut draft, role),
            LineRole::Stream => gpu::describe(&mut draft),
            LineRole::TpuOps => draft.tpu_op(Kind::DeviceOp),
            LineRole::TpuAsyncOps => draft.tpu_op(Kind::Derived),
            LineRole::TpuModules => {
                draft.hints.own.module = draft.label(split_module_title(&name).0);
                Kind::Derived
            }
            LineRole::TpuSteps | LineRole::Derived => Kind::Derived,
            LineRole::Counters => {
                draft.set(Field::Value, stats.last_number());
                Kind::Counter
            }
            LineRole::Other if stats.has("correlation_id") => gpu::describe(&mut draft),
            LineRole::Other => Kind::Host,
        };
        exported::restore(&mut draft);
        let Draft { shape, hints, .. } = draft;
        recording.shapes.add(shape, hints)
    }
}

/// The name and stats of an event, with slots where [`super::events::decode`] took numbers.
fn read_shape(example: &[u8], plane: &Metadata, recording: &mut Recording) -> wire::Result<Shape> {
    let mut shape = Shape::default();
    let event = RawEvent::parse(example, |encoded| {
        let raw = RawStat::parse(encoded)?;
        let mut stat = plane.stat(&raw, recording);
        if let Some((number_type, _)) = raw.slot(plane) {
            stat.value = shape.add_slot(number_type);
        }
        shape.stats.push(stat);
        Ok(())
    })?;
    if event.count().is_some() {
        let count = shape.add_slot(NumberType::Int);
        shape.fields.push((Field::Occurrences, count));
    }
    match plane.definitions.get(&event.metadata_id) {
        Some(&(definition, name)) => (shape.definition, shape.name) = (Some(definition), name),
        None => warn_of_unknown_id(&mut recording.warnings),
    }
    Ok(shape)
}

fn step_mark(name: &str, stats: &Stats, role: LineRole) -> Option<StepMark> {
    let is_root = stats.constant("_r").is_some_and(|level| level != 0) || STEP_NAMES.contains(&name);
    let iteration = stats.number("iter_num").filter(|_| is_root);
    let is_maxtext = name == "prefill" && stats.has("stream") || name == "generate" && stats.has("step");
    let is_on_host = matches!(role, LineRole::UserThread | LineRole::PoolThread | LineRole::Nvtx);
    let named = named_step(name.strip_prefix("NVTX:").unwrap_or(name));
    if let Some(mark) = named.or(is_maxtext.then_some(StepMark::Named(Belongs::ToItself))).filter(|_| is_on_host) {
        Some(mark)
    } else if let Some(number) = iteration.or_else(|| stats.number("step_num")) {
        Some(StepMark::Numbered(number))
    } else if is_root {
        Some(StepMark::Unnumbered)
    } else {
        let number_in_name = || name.parse().ok().filter(|_| role == LineRole::TpuSteps).map(Value::Int);
        stats.number("group_id").or_else(number_in_name).map(StepMark::Member)
    }
}

impl Draft<'_> {
    fn set(&mut self, field: Field, value: Option<Value>) {
        self.shape.fields.extend(value.map(|value| (field, value)));
    }

    fn label(&mut self, text: &str) -> Label<TextId> {
        Label::Is(self.recording.texts.intern(text))
    }

    fn attribute_to_xla(&mut self) {
        let mut annotation = xla::Annotation::of(self.stats);
        let instruction = annotation.hlo_op.map(xla::innermost);
        let described =
            instruction.and_then(|it| self.modules.describe(self.stats, it, self.recording)).unwrap_or_default();
        annotation.op_name = described.op_name.as_deref();
        annotation.origin = described.origin.or(annotation.origin);
        annotation.apply(&mut self.hints, &mut self.recording.texts);
    }

    /// Attributes the event to the TensorFlow op in a title `path/name:Type`, if it is one.
    fn attribute_to_tensorflow(&mut self, title: &str) -> bool {
        let Some((path, op_type)) = title.split_once(':') else {
            return false;
        };
        let is_word = |text: &str, others: &str| {
            text.bytes().all(|c| c.is_ascii_alphanumeric() || others.bytes().any(|it| it == c))
        };
        let is_op = !path.is_empty()
            && is_word(path, "_./>-")
            && op_type.starts_with(|first: char| first.is_ascii_uppercase() || first == '_')
            && is_word(op_type, "_");
        if is_op {
            self.hints.own.op = self.label(op_type);
            self.set_scope(path);
        }
        is_op
    }

    fn set_scope(&mut self, path: &str) {
        let scope = self.recording.texts.intern(path);
        self.hints.relative_scope = false;
        xla::set_scope(&mut self.hints, scope, &self.recording.texts);
    }

    /// A TPU op is named by its HLO text, `%name = ...`, and its `tf_op` is `op name:op type`.
    fn tpu_op(&mut self, kind: Kind) -> Kind {
        let instruction = self.name.split(" = ").next().unwrap_or(self.name).trim_start_matches('%');
        self.hints.own.op = self.label(instruction);
        let in_stats = self.stats.text("tf_op").map(|title| title.rsplit_once(':').map_or(title, |(path, _)| path));
        // Parsing a large module takes long, and the stats usually say all.
        let described = in_stats.is_none().then(|| self.modules.describe(self.stats, instruction, self.recording));
        let described = described.flatten().unwrap_or_default();
        self.set_scope(in_stats.or(described.op_name.as_deref()).unwrap_or_default());
        let origin = xla::Origin::of(self.stats, Some(self.name)).or(described.origin);
        origin.apply(&mut self.hints, &mut self.recording.texts);
        kind
    }
}
