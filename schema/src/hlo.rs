//! The HLO modules that an XPlane embeds: where they lie, and the fields of XLA's protos that planedb reads.

#![expect(missing_docs, reason = "the messages and their fields are XLA's, in hlo.proto and xla_data.proto")]

use prost::Message;

use crate::{Definition, Source, TextId, Value};

/// One compiled module. Several can share a name.
#[derive(Debug)]
pub struct Program<'a> {
    pub name: &'a str,
    pub id: i64,
    /// Its [`HloProto`], as an index into [`Source::blobs`].
    pub blob: u32,
}

/// The modules whose protos a trace has.
pub fn programs<'a>(source: &'a Source, text: impl Fn(TextId) -> &'a str) -> impl Iterator<Item = Program<'a>> {
    source.definitions.iter().filter_map(move |Definition { id, name, stats, .. }| {
        let blob = stats.iter().find_map(|stat| match stat.value {
            Value::Bytes(blob) if text(stat.key).eq_ignore_ascii_case("Hlo Proto") => Some(blob),
            _ => None,
        })?;
        let (name, id_in_name) = split_module_title(text(*name));
        let id_in_stats = stats.iter().rfind(|stat| text(stat.key) == "program_id").and_then(|it| it.value.as_i64());
        Some(Program { name, id: id_in_stats.or(id_in_name).unwrap_or(*id), blob })
    })
}

/// Splits `jit_step(12)` into the module's name and its program id.
pub fn split_module_title(title: &str) -> (&str, Option<i64>) {
    let split = || {
        let (name, id) = title.strip_suffix(')')?.rsplit_once('(')?;
        Some((name, Some(id.parse().or_else(|_| id.parse().map(u64::cast_signed)).ok()?)))
    };
    split().unwrap_or((title, None))
}

#[derive(Message)]
pub struct HloProto {
    #[prost(message, optional, tag = "1")]
    pub module: Option<Module>,
}

#[derive(Message)]
pub struct Module {
    #[prost(message, repeated, tag = "3")]
    pub computations: Vec<Computation>,
    #[prost(message, optional, tag = "17")]
    pub stack_frame_index: Option<StackFrameIndex>,
}

#[derive(Message)]
pub struct Computation {
    #[prost(message, repeated, tag = "2")]
    pub instructions: Vec<Instruction>,
    #[prost(int64, tag = "5")]
    pub id: i64,
}

#[derive(Message)]
pub struct Instruction {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub opcode: String,
    #[prost(message, optional, tag = "3")]
    pub shape: Option<Shape>,
    #[prost(message, optional, tag = "7")]
    pub metadata: Option<OpMetadata>,
    #[prost(int64, repeated, tag = "38")]
    pub called_computation_ids: Vec<i64>,
}

#[derive(Message)]
pub struct Shape {
    #[prost(int32, tag = "2")]
    pub element_type: i32,
    #[prost(int64, repeated, tag = "3")]
    pub dimensions: Vec<i64>,
    #[prost(message, repeated, tag = "4")]
    pub tuple_shapes: Vec<Shape>,
}

#[derive(Message)]
pub struct OpMetadata {
    #[prost(string, tag = "2")]
    pub op_name: String,
    #[prost(string, tag = "3")]
    pub source_file: String,
    #[prost(int32, tag = "4")]
    pub source_line: i32,
    #[prost(int32, tag = "15")]
    pub stack_frame_id: i32,
}

/// Its ids count from 1, and 0 is none.
#[derive(Message)]
pub struct StackFrameIndex {
    #[prost(string, repeated, tag = "1")]
    pub file_names: Vec<String>,
    #[prost(message, repeated, tag = "3")]
    pub file_locations: Vec<FileLocation>,
    #[prost(message, repeated, tag = "4")]
    pub stack_frames: Vec<StackFrame>,
}

#[derive(Message)]
pub struct FileLocation {
    #[prost(int32, tag = "1")]
    pub file_name_id: i32,
    #[prost(int32, tag = "3")]
    pub line: i32,
}

#[derive(Message)]
pub struct StackFrame {
    #[prost(int32, tag = "1")]
    pub file_location_id: i32,
}
