//! pprof: a protocol buffer of stacks, each with a value for every sample type. It has no times.

mod columns;
mod decode;
mod instance;
mod messages;
pub mod pyroscope;
mod read;
mod wait_labels;
mod write;

pub use read::read;
pub use write::write;

/// The labels that stand for parts of the model.
const THREAD: &str = "thread";
const THREAD_ID: &str = "thread_id";
const PROCESS: &str = "pid";
const PROCESS_ID: &str = "vernier_rs_process";
const STATE: &str = "state";
const CLASS: &str = "class";
const WAIT_KIND: &str = "wait_kind";
const WAIT_HOLDER: &str = "wait_holder";
const DEADLOCKED: &str = "wait_deadlocked";
const HOLDS_EVENT_LOOP: &str = "holds_event_loop";
const OWN_LABELS: [&str; 10] = [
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

/// Goes before a label of the program's that has one of those names.
const USER_PREFIX: &str = "user_";
