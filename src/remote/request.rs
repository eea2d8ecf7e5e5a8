//! What a client may ask for. Nothing in it is evaluated, or names a file.

use serde::{Deserialize, Serialize};

pub const PROTOCOL_VERSION: u32 = 1;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    pub version: u32,
    pub command: Command,
    #[serde(default)]
    pub recording: Recording,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Command {
    /// Asks only for the `process` reply that every request gets.
    Describe,
    Dump,
    Record,
    /// What a running collector's window holds.
    Window,
    Heap,
}

/// How to record. The process checks the values, as it does any collector's.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Recording {
    /// In seconds. None records until the client stops the recording.
    pub duration: Option<f64>,
    pub flush_interval: Option<f64>,
    /// Each period comes after a dump.
    pub with_dumps: bool,
    pub options: CollectorOptions,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CollectorOptions {
    mode: Option<String>,
    interval: Option<f64>,
    allocation_interval: Option<u64>,
    threads: Option<String>,
    native: Option<bool>,
    sampling: Option<String>,
    window: Option<f64>,
    sample_rate: Option<f64>,
    max_objects: Option<u64>,
    gc: Option<bool>,
    duty_cycle: Option<f64>,
    /// The names of built-in hooks.
    hooks: Option<Vec<String>>,
}

impl Request {
    /// The most bytes in a request's line.
    pub const LIMIT: usize = 4096;

    pub fn parse(line: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct AnyVersion {
            version: u32,
        }
        if line.len() > Self::LIMIT {
            return Err(format!("the request is over {} bytes", Self::LIMIT));
        }
        let refusal = |cause| format!("that isn't a request: {cause}");
        match serde_json::from_slice(line).map_err(refusal)? {
            AnyVersion {
                version: PROTOCOL_VERSION,
            } => serde_json::from_slice(line).map_err(refusal),
            AnyVersion { version } => Err(format!(
                "it has vernier_rs {}, which speaks protocol {PROTOCOL_VERSION} and not {version}: \
                 use that version's vernier-rs",
                env!("CARGO_PKG_VERSION")
            )),
        }
    }
}
