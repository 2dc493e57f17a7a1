//! The XPlane protobuf messages. An `.xplane.pb` file is one bare [`XSpace`].

use std::collections::BTreeMap;

/// One host's profile.
#[derive(Clone, PartialEq, prost::Message)]
pub struct XSpace {
    /// Its processes and devices.
    #[prost(message, repeated, tag = "1")]
    pub planes: Vec<XPlane>,
    /// What went wrong in the profiler.
    #[prost(string, repeated, tag = "2")]
    pub errors: Vec<String>,
    /// What the profiler warns of.
    #[prost(string, repeated, tag = "3")]
    pub warnings: Vec<String>,
    /// Where it was recorded.
    #[prost(string, repeated, tag = "4")]
    pub hostnames: Vec<String>,
}

/// A process or a device.
#[derive(Clone, PartialEq, prost::Message)]
pub struct XPlane {
    /// Not unique in practice: readers go by the name.
    #[prost(int64, tag = "1")]
    pub id: i64,
    /// Such as `/host:CPU` or `/device:GPU:0`.
    #[prost(string, tag = "2")]
    pub name: String,
    /// Its timelines.
    #[prost(message, repeated, tag = "3")]
    pub lines: Vec<XLine>,
    /// The types of its events, by id.
    #[prost(btree_map = "int64, message", tag = "4")]
    pub event_metadata: BTreeMap<i64, XEventMetadata>,
    /// The keys of its stats and their interned values, by id.
    #[prost(btree_map = "int64, message", tag = "5")]
    pub stat_metadata: BTreeMap<i64, XStatMetadata>,
    /// Its own stats.
    #[prost(message, repeated, tag = "6")]
    pub stats: Vec<XStat>,
}

/// A thread, a stream or a counter track.
#[derive(Clone, PartialEq, prost::Message)]
pub struct XLine {
    /// Lines of a plane with one id are one timeline.
    #[prost(int64, tag = "1")]
    pub id: i64,
    /// Its name.
    #[prost(string, tag = "2")]
    pub name: String,
    /// What its events' offsets count from: see [`ABSOLUTE_FROM_NS`](super::ABSOLUTE_FROM_NS).
    #[prost(int64, tag = "3")]
    pub timestamp_ns: i64,
    /// Its events.
    #[prost(message, repeated, tag = "4")]
    pub events: Vec<XEvent>,
    /// How long it was recorded for.
    #[prost(int64, tag = "9")]
    pub duration_ps: i64,
    /// The row on which a viewer draws it.
    #[prost(int64, tag = "10")]
    pub display_id: i64,
    /// The name that a viewer shows.
    #[prost(string, tag = "11")]
    pub display_name: String,
}

/// A span, an instant or an aggregate.
#[derive(Clone, PartialEq, prost::Message)]
pub struct XEvent {
    /// A key of the plane's `event_metadata`.
    #[prost(int64, tag = "1")]
    pub metadata_id: i64,
    /// When it happened, or how often.
    #[prost(oneof = "EventTime", tags = "2, 5")]
    pub time: Option<EventTime>,
    /// Its length, or the total length of an aggregate.
    #[prost(int64, tag = "3")]
    pub duration_ps: i64,
    /// Its own stats.
    #[prost(message, repeated, tag = "4")]
    pub stats: Vec<XStat>,
}

/// When an event happened, or how often.
#[derive(Clone, Copy, PartialEq, prost::Oneof)]
pub enum EventTime {
    /// The start, from the line's timestamp.
    #[prost(int64, tag = "2")]
    OffsetPs(i64),
    /// How many events an aggregate stands for.
    #[prost(int64, tag = "5")]
    Occurrences(i64),
}

/// A named value.
#[derive(Clone, PartialEq, prost::Message)]
pub struct XStat {
    /// A key of the plane's `stat_metadata`.
    #[prost(int64, tag = "1")]
    pub metadata_id: i64,
    /// The value.
    #[prost(oneof = "XValue", tags = "2, 3, 4, 5, 6, 7")]
    pub value: Option<XValue>,
}

/// The value of a stat.
#[derive(Clone, PartialEq, prost::Oneof)]
pub enum XValue {
    /// A floating-point number.
    #[prost(double, tag = "2")]
    Double(f64),
    /// An unsigned integer.
    #[prost(uint64, tag = "3")]
    Uint64(u64),
    /// A signed integer, or a boolean as 0 or 1.
    #[prost(int64, tag = "4")]
    Int64(i64),
    /// Text.
    #[prost(string, tag = "5")]
    Str(String),
    /// Bytes, usually a protobuf message.
    #[prost(bytes, tag = "6")]
    Bytes(Vec<u8>),
    /// Interned text: the name of this entry of the plane's `stat_metadata`.
    #[prost(uint64, tag = "7")]
    Ref(u64),
}

/// A type of event.
#[derive(Clone, PartialEq, prost::Message)]
pub struct XEventMetadata {
    /// Its key in the plane.
    #[prost(int64, tag = "1")]
    pub id: i64,
    /// The name of its events.
    #[prost(string, tag = "2")]
    pub name: String,
    /// An opaque payload.
    #[prost(bytes, tag = "3")]
    pub metadata: Vec<u8>,
    /// The name that a viewer shows.
    #[prost(string, tag = "4")]
    pub display_name: String,
    /// Stats that hold for all its events.
    #[prost(message, repeated, tag = "5")]
    pub stats: Vec<XStat>,
    /// The types that this one is made of, such as the ops of a fusion.
    #[prost(int64, repeated, tag = "6")]
    pub child_id: Vec<i64>,
}

/// The key of a stat, or an interned value.
#[derive(Clone, PartialEq, prost::Message)]
pub struct XStatMetadata {
    /// Its key in the plane.
    #[prost(int64, tag = "1")]
    pub id: i64,
    /// The text.
    #[prost(string, tag = "2")]
    pub name: String,
    /// What the key means.
    #[prost(string, tag = "3")]
    pub description: String,
}
