//! The closed sets of words in the `kind` and `phase` columns.
//!
//! Variants are stored by position: add new ones at the end.

use serde::{Deserialize, Serialize};

/// What an event is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Kind {
    /// Host work of no more particular kind.
    #[default]
    Host,
    /// A framework operator on the host.
    Op,
    /// A range that the user named.
    Annotation,
    /// A Python frame.
    Python,
    /// A CUDA or HIP call.
    Runtime,
    /// A GPU kernel.
    Kernel,
    /// A memcpy on the device's timeline.
    Memcpy,
    /// A memset on the device's timeline.
    Memset,
    /// A whole graph launch with no kernel records.
    Graph,
    /// A TPU or XLA:CPU op, or other device work.
    DeviceOp,
    /// A wait, which is not device work.
    Sync,
    /// One sample of a counter.
    Counter,
    /// An event that only repeats what other events show, and counts in no total.
    Derived,
}

impl Kind {
    /// Every kind, indexed by `kind as usize`.
    pub const ALL: [Self; 13] = [
        Self::Host,
        Self::Op,
        Self::Annotation,
        Self::Python,
        Self::Runtime,
        Self::Kernel,
        Self::Memcpy,
        Self::Memset,
        Self::Graph,
        Self::DeviceOp,
        Self::Sync,
        Self::Counter,
        Self::Derived,
    ];

    /// The word in the `kind` column.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Host => "host",
            Self::Op => "op",
            Self::Annotation => "annotation",
            Self::Python => "python",
            Self::Runtime => "runtime",
            Self::Kernel => "kernel",
            Self::Memcpy => "memcpy",
            Self::Memset => "memset",
            Self::Graph => "graph",
            Self::DeviceOp => "device_op",
            Self::Sync => "sync",
            Self::Counter => "counter",
            Self::Derived => "derived",
        }
    }

    /// Whether this occupies a GPU stream.
    #[inline]
    pub fn is_gpu_work(self) -> bool {
        matches!(self, Self::Kernel | Self::Memcpy | Self::Memset | Self::Graph)
    }
}

/// A set of [`Kind`]s.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KindSet(pub u32);

impl KindSet {
    /// The set of these kinds.
    pub const fn of(kinds: &[Kind]) -> Self {
        match kinds {
            [] => Self(0),
            [first, rest @ ..] => Self(Self::of(rest).0 | 1 << *first as u32),
        }
    }

    /// Whether `kind` is a member.
    #[inline]
    pub fn contains(self, kind: Kind) -> bool {
        self.0 & (1 << kind as u32) != 0
    }

    /// Whether the sets share a member.
    #[inline]
    pub fn intersects(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

impl FromIterator<Kind> for KindSet {
    fn from_iter<I: IntoIterator<Item = Kind>>(kinds: I) -> Self {
        Self(kinds.into_iter().fold(0, |set, kind| set | 1 << kind as u32))
    }
}

/// The part of a training step that work belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Phase {
    /// Computing the loss.
    Forward,
    /// Computing gradients.
    Backward,
    /// Updating weights.
    Optimizer,
}

impl Phase {
    /// Every phase, indexed by `phase as usize`.
    pub const ALL: [Self; 3] = [Self::Forward, Self::Backward, Self::Optimizer];

    /// The word in the `phase` column.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Forward => "forward",
            Self::Backward => "backward",
            Self::Optimizer => "optimizer",
        }
    }
}
