//! The names of the labels that stand for parts of the model.

pub const THREAD: &str = "thread";
pub const THREAD_ID: &str = "thread_id";
pub const PROCESS: &str = "pid";
pub const PROCESS_ID: &str = "vernier_rs_process";
pub const STATE: &str = "state";
pub const CLASS: &str = "class";
pub const WAIT_KIND: &str = "wait_kind";
pub const WAIT_HOLDER: &str = "wait_holder";
pub const DEADLOCKED: &str = "wait_deadlocked";
pub const HOLDS_EVENT_LOOP: &str = "holds_event_loop";
pub const OWN_LABELS: [&str; 10] = [
    THREAD,
    THREAD_ID,
    PROCESS,
    PROCESS_ID,
    STATE,
    CLASS,
    WAIT_KIND,
    WAIT_HOLDER,
    DEADLOCKED,
    HOLDS_EVENT_LOOP,
];

/// Pyroscope keeps this label on a sample, and makes no series of it.
pub const SPAN_ID: &str = "span_id";
/// That name and an older one, which the server takes for the same label.
pub const SPAN_ID_NAMES: [&str; 2] = [SPAN_ID, "profile_id"];

/// Goes before a label of the program's that has one of those names.
pub const USER_PREFIX: &str = "user_";
