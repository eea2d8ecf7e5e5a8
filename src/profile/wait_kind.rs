//! What a wait was for.

/// A file has a request's waits in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum WaitKind {
    Lock,
    Pool,
    /// A queue, or a condition variable that is no known lock's or pool's.
    Queue,
    Io,
    Sleep,
    Process,
    /// A thread, or a fiber's task.
    Thread,
    Other,
}

impl WaitKind {
    pub const ALL: [Self; 8] = [
        Self::Lock,
        Self::Pool,
        Self::Queue,
        Self::Io,
        Self::Sleep,
        Self::Process,
        Self::Thread,
        Self::Other,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Lock => "lock",
            Self::Pool => "pool",
            Self::Queue => "queue",
            Self::Io => "io",
            Self::Sleep => "sleep",
            Self::Process => "process",
            Self::Thread => "thread",
            Self::Other => "other",
        }
    }

    /// Whether the recording's locks and pools may explain such a wait. A condition variable takes
    /// its mutex back, but that isn't what it waited for.
    pub fn has_holders(self) -> bool {
        matches!(self, Self::Lock | Self::Pool)
    }
}
