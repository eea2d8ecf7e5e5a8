//! The colours of frames and markers.

use crate::profile::{Origin, State};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

/// Written as its index in [`Category::list`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Category {
    Other,
    App,
    Gem,
    Rails,
    Stdlib,
    CFunction,
    Gc,
    Idle,
    GvlWait,
    Native,
    WithoutGvl,
}

impl Category {
    /// In the order of the variants. The viewer takes the grey one as its default.
    const LOOKS: [(&str, &str); 11] = [
        ("Other", "grey"),
        ("App", "green"),
        ("Gem", "lightblue"),
        ("Rails", "red"),
        ("Stdlib", "purple"),
        ("C function", "yellow"),
        ("GC", "orange"),
        ("Idle", "transparent"),
        ("Stalled", "brown"),
        ("Native", "magenta"),
        ("Without the GVL", "blue"),
    ];

    /// The state of a sample whose leaf has the category of this name, in our files and Vernier's.
    pub fn state_for(name: &str) -> State {
        match name {
            "Idle" => State::Blocked,
            "Stalled" => State::GvlWait,
            "GC" => State::Gc,
            "Without the GVL" => State::Native,
            _ => State::Running,
        }
    }

    pub fn list() -> Value {
        Self::LOOKS
            .map(
                |(name, color)| json!({ "name": name, "color": color, "subcategories": ["Other"] }),
            )
            .into()
    }
}

impl From<Origin> for Category {
    fn from(origin: Origin) -> Self {
        match origin {
            Origin::App => Self::App,
            Origin::Gem => Self::Gem,
            Origin::Rails => Self::Rails,
            Origin::Stdlib => Self::Stdlib,
            Origin::CFunction => Self::CFunction,
            Origin::Native => Self::Native,
            Origin::Profiler => Self::Other,
        }
    }
}

impl Serialize for Category {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u8(*self as u8)
    }
}
