//! XPlane, the trace format of JAX and TensorFlow: its messages, and a builder for writing them.
//!
//! ```
//! use planedb_schema::xplane::SpaceBuilder;
//!
//! const US: i64 = 1_000_000; // Event times are picoseconds.
//! let mut space = SpaceBuilder::new();
//! let mut thread = space.plane("/host:CPU").line(1, "main");
//! thread.event("cuLaunchKernel", 0, 5 * US).stat("correlation_id", 1);
//!
//! let mut stream = space.plane("/device:GPU:0").line(7, "Stream #7");
//! stream
//!     .event("gemm", 8 * US, 40 * US)
//!     .stat("correlation_id", 1)
//!     .stat("kernel_details", "grid:8,1,1 block:128,1,1")
//!     .stat("hlo_module", "jit_step");
//!
//! assert_eq!(space.finish().planes[1].lines[0].events[0].stats.len(), 3);
//! ```

mod builder;
mod messages;
mod stat_value;
#[cfg(test)]
mod tests;

pub use builder::{EventBuilder, LineBuilder, PlaneBuilder, SpaceBuilder, TimeOverflow};
pub use messages::{EventTime, XEvent, XEventMetadata, XLine, XPlane, XSpace, XStat, XStatMetadata, XValue};
pub use prost::Message;
pub use stat_value::StatValue;

/// The name of a plane's counter line.
pub const COUNTER_LINE: &str = "_counters_";

/// A line whose `timestamp_ns` is this or more counts from the epoch, and any other from the
/// profile's start. It is the span of 64 bits of picoseconds, about 106 days.
pub const ABSOLUTE_FROM_NS: i64 = i64::MAX / 1000;

/// The plane that says when the profile started.
pub const ENVIRONMENT_PLANE: &str = "Task Environment";

/// The stat of [`ENVIRONMENT_PLANE`] that gives the profile's start in epoch nanoseconds.
pub const PROFILE_START_STAT: &str = "profile_start_time";

/// A plane that uses its stats as a map between ids, so that their keys have no metadata.
pub const SCOPE_STACK_PLANE: &str = "/host:__ScopeRangeCallStack__";
